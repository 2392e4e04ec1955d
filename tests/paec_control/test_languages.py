import pytest

from paec_control.languages import is_language, language_tag, match_language, match_pair

MBART_50 = "ar_AR de_DE en_XX hr_HR id_ID ja_XX ko_KR ps_AF pt_XX zh_CN"
NLLB = """acm_Arab arb_Arab ary_Arab arz_Arab azj_Latn bos_Latn deu_Latn eng_Latn hrv_Latn
    ind_Latn jpn_Jpan kor_Hang nno_Latn nob_Latn pan_Guru pbt_Arab pes_Arab prs_Arab quy_Latn
    srp_Cyrl tgl_Latn uzn_Latn yue_Hant zho_Hans zho_Hant zsm_Latn"""
M2M100 = "bs de hr no pa pt sr tl zh"
OPUS_MT = "ca es es_419 es_ES pt pt_BR pt_PT srp_Cyrl srp_Latn"


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        (MBART_50, "zh-TW: zh-Hant: zh:zh_CN zh-SG:zh_CN EN-us:en_XX ps:ps_AF ms: bs: xx:"),
        (NLLB, "sr-Latn: sr@latin: uz-Cyrl: pa-Arab: pa-PK: sr:srp_Cyrl uz:uzn_Latn pa:pan_Guru"),
        (NLLB, "no:nob_Latn nb:nob_Latn nn:nno_Latn ps:pbt_Arab qu:quy_Latn ko:kor_Hang"),
        (NLLB, "ar:arb_Arab ar-EG:arb_Arab arz:arz_Arab fa:pes_Arab fa-AF:prs_Arab ms:zsm_Latn"),
        (NLLB, "zh:zho_Hans zh-TW:zho_Hant zh_HK:zho_Hant yue:yue_Hant fil:tgl_Latn de:deu_Latn"),
        (M2M100, "nb:no nb-NO:no nn: zh-TW: sr-Latn: de_DE.UTF-8@euro:de fil:tl"),
        (OPUS_MT, "pt-BR:pt_BR pt-br:pt_BR pt:pt pt-AO:pt_PT es-MX:es_419 es:es ca@valencia:ca"),
        (OPUS_MT, "sr@latin:srp_Latn sr_RS.UTF-8@latin:srp_Latn sr@Latn:srp_Latn sr:srp_Cyrl"),
        ("ary_Arab yue_Hant ind_Latn", "ar: zh-TW: ms:"),
        ("quy_Latn quh_Latn", "qu: quh:quh_Latn"),
        ("pob por", "pt:por pt-BR:pob pt-PT:por"),
        ("source target", "source:source src:"),
    ],
)
def test_a_model_s_tag_has_the_script_and_the_nearest_region(offered, expected):
    wanted = dict(pair.split(":") for pair in expected.split())
    assert {code: match_language(code, offered.split()) or "" for code in wanted} == wanted


def test_a_bare_tag_is_read_in_any_script():
    assert match_language("zh-TW", M2M100.split(), reading=True) == "zh"
    assert match_language("zh-TW", MBART_50.split(), reading=True) is None
    assert match_language("zh-TW", ["zh", "zho_Hant"], reading=True) == "zho_Hant"


@pytest.mark.parametrize("pair", ["zh zh-TW", "sr sr@latin", "zh-CN zh_Hant", "nb nn", "hr bs"])
def test_a_file_in_another_script_or_language_is_not_the_store_s(pair):
    first, second = pair.split()
    assert not is_language(first, second) and not is_language(second, first)


@pytest.mark.parametrize("pair", ["zh zh_Hans", "zh-HK zh-TW", "no nb_NO", "ps pbt_Arab", "iw he"])
def test_a_file_in_another_region_or_spelling_is_the_store_s(pair):
    first, second = pair.split()
    assert is_language(first, second) and is_language(second, first)


def test_a_file_s_columns_are_chosen_as_a_model_s_tags_are():
    assert match_pair(("en", "de-CH"), ("de-DE", "de", "en-US")) == (2, 1)
    assert match_pair(("zh", "zh-TW"), ("zh-Hant", "zh-CN")) == (1, 0)
    assert match_pair(("en", "zh"), ("en", "zh-TW")) is None


def test_a_posix_locale_is_written_as_a_tag():
    codes = "sr_RS.UTF-8@latin", "ca@valencia", "pt_br", "deu_Latn"
    assert list(map(language_tag, codes)) == ["sr-Latn-RS", "ca-valencia", "pt-BR", "de"]
