"""Values mean the same in a translation, whichever way its language writes them."""

from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from paec_control.text.values import check_values
from paec_control.text.values.comparison import align, check_dates
from paec_control.text.values.repair import repair_values
from paec_control.text.values.stand_ins import stand_ins, with_stand_ins, without_stand_ins

DE, FR = ("en", "de"), ("en", "fr")


@pytest.mark.parametrize(
    ("source", "output", "languages"),
    [
        ("Take .5 mg or 2.5 mg", "0,5 mg oder 2,5 mg", DE),
        ("1,250,000 units", "1.250.000 Stück", DE),
        ("1,250,000 units", "1 250 000 unités", FR),
        ("1,250.5 kg", "1’250.5 kg", ("en", "de-CH")),
        ("1.250,5 kg", "1,250.5 kg", ("de", "en")),
        ("12,34,567 people", "1.234.567 Menschen", ("en-IN", "de")),
        ("2-5 days", "2 bis 5 Tage", DE),
        ("from 2 to 5 days", "2–5 Tage", DE),
        ("1/2 tablet", "eine halbe Tablette", DE),
        ("1/2 tablet", "½ Tablette", DE),
        ("twenty-four hours, 3 times", "24 Stunden, dreimal", DE),
        ("between 5% and 10%", "zwischen 5 und 10 Prozent", DE),
        ("£25", "25 Pfund", DE),
        ("EUR 2.5 million", "2,5 Mio. €", DE),
        ("3 billion", "3 Milliarden", DE),
        ("2 million", "2.000.000", DE),
        ("8 GB and 30 centimetres", "8 Go et 30 cm", FR),
        ("on March 15, 2024", "am 15.03.2024", DE),
        ("on 2024-04-01", "le 1er avril 2024", FR),
        ("from 1 May to 3 June 2004", "vom 1. Mai 2004 bis 3. Juni", DE),
        ("on 06/07/2026", "am 06.07.2026", ("en-GB", "de")),
        ("on 06/07/2026", "am 07.06.2026", ("en-US", "de")),
        ("at 3:30 pm", "um 15.30 Uhr", DE),
        ("at 3:30 pm", "um 3:30 Uhr nachmittags", DE),
        ("at 9 pm or 12:05 a.m.", "à 21 heures ou 0 h 05", FR),
        ("from noon to midnight", "von 12.00 Uhr bis 24 Uhr", DE),
        ("8 on Monday", "8 am Montag", DE),
        ("Python 3.10, 192.168.100.200", "Python 3.10, 192.168.100.200", DE),
        ("25 items", "٢٥ عنصرا", ("en", "ar")),
        ("5 mg", "5 mg", ("xx", "qaa")),
    ],
)
def test_equal_values_pass(source, output, languages):
    assert check_values(source, output, languages) == []


@pytest.mark.parametrize(
    ("source", "output", "repaired"),
    [
        ("Apply .5 mg", "5 mg auftragen", "0,5 mg auftragen"),
        ("Take 1/2 tablets", "1-2 Tabletten", "1/2 Tabletten"),
        ("Inject 2-5 ml", "2,5 ml spritzen", "2-5 ml spritzen"),
        ("Inject 25 ml", "2,5 ml spritzen", "25 ml spritzen"),
        ("1.500 kg", "1.500 kg", "1,500 kg"),
        ("1,500 kg", "1,500 kg", "1.500 kg"),
        ("at -5 °C", "bei 5 °C", "bei -5 °C"),
        ("It is -$1,234.56", "Es sind - 1 234,56 Dollar", "Es sind -1 234,56 Dollar"),
        ("at 5 °F", "bei 5 °C", "bei 5 °F"),
        ("5 mg/kg", "5 mg/ml", "5 mg/kg"),
        ("It costs £25", "Es kostet 25 €", "Es kostet 25 £"),
        ("1,250,000 units", "1.225 000 Stück", "1.250.000 Stück"),
        ("on 2024-04-15", "am 15.04.2010", "am 15.04.2024"),
        ("on 3 April 2024", "am 3. März 2024", "am 3. April 2024"),
        ("on 06/07/2026", "am 06.07.2026", "am 06/07/2026"),
        ("at 3:30 pm", "um 3:30 Uhr", "um 15:30 Uhr"),
        ("widget (0.7 or newer)", "widget (ab 0,7)", "widget (ab 0.7)"),
        ("Python 3.10 is out", "Python 3,10 ist da", "Python 3.10 ist da"),
        ("code 00123", "Code 123", "Code 00123"),
        ("vitamin B12", "Vitamin D12", "Vitamin B12"),
        ("Inject 25 ml", "In den Muskel spritzen", None),
        ("Theme colour", "3.2.3.2 Farbe", None),
        ("It was -5 °C", "Es kostet 25 €", None),
        ("Add 3 g", "3 hinzufügen", None),
        ("One ml for $1", "1 ml", None),
        ("5 weeks", "5 Tagen", None),
        ("5 mg for 3 days", "3 mg für 5 Tage", None),
        ("from 5 to 10", "von 10 bis 5", None),
        ("3 billion", "3 Billionen", None),
        ("By 2001 the share of all imports fell to 34%", "Bis 2001 % fiel er auf 34 %", None),
        ("5% more", "5 mehr", None),
        ("≤ 5 mg", "≥ 5 mg", None),
        ("three tablets", "zwei Tabletten", None),
        ("1 tablet", "zwei Tabletten, eine Woche", None),
        ("on Friday", "am Montag", None),
        ("Annex II", "Anhang III", None),
    ],
)
def test_a_wrong_value_is_found_and_repaired_where_its_place_is_sure(source, output, repaired):
    findings = check_values(source, output, DE)
    assert findings and all(finding.fatal for finding in findings)
    assert repair_values(source, output, DE) == (repaired or output)


def test_a_reason_names_both_values():
    (finding,) = check_values("It costs £25.", "Es kostet 25 €.", DE)
    assert finding.reason == "“£25” became “25 €”"


def test_a_quantity_gets_the_target_s_decimal_mark():
    assert repair_values("2.5 mg in 1.2", "2.5 mg in 1.2", DE) == "2,5 mg in 1.2"
    assert repair_values("$1,299.99", "1 299.99 Dollar", DE) == "1.299,99 Dollar"


def test_an_open_order_of_day_and_month_is_a_doubt():
    assert [finding.fatal for finding in check_dates("06/07/2026, 25/07/2026", "en")] == [False]
    assert check_dates("06/07/2026", "en-GB") == []


amounts = st.builds(
    lambda n, places: Decimal(n).scaleb(-places), st.integers(-(10**7), 10**7), st.integers(0, 3)
)
languages = st.sampled_from(["en", "de", "fr", "ro", "de-CH", "es", "hi", "ru"])


@given(amounts, amounts, languages, languages)
def test_two_numbers_are_equal_only_if_they_mean_the_same(first, second, source, target):
    def written(amount, language):
        return f"({format_decimal(amount, locale=language.replace('-', '_'))} kg)"

    ours, pair = written(first, source), (source, target)
    assert not check_values(ours, written(first, target), pair)
    assert bool(check_values(ours, written(second, target), pair)) == (first != second)
    assert not check_values(ours, repair_values(ours, written(second, target), pair), pair)


@given(st.text("0123456789.,:/-– %€xh½ampMay", max_size=14), languages)
def test_any_text_is_read_and_a_repair_leaves_no_fault(text, target):
    pair = "en", target
    repaired = repair_values(text, "7,5 %", pair)
    assert repaired == "7,5 %" or not check_values(text, repaired, pair)


def test_stand_ins_give_way_to_the_real_values():
    source = "Pay 1,234,567.5 euros for 2 boxes by 25/03/2024."
    chosen = stand_ins(source, align(source, "Zahle 2 Kisten.", DE).faulty, DE)
    assert with_stand_ins(source, chosen) == "Pay 37 euros for 2 boxes by March 17, 2003."
    output = without_stand_ins("Bis 17. März 2003 37 Euro für 2 Kisten.", chosen, DE)
    assert output == "Bis 25.03.2024 1.234.567,5 Euro für 2 Kisten."
