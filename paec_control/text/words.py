"""Telling the words of grammar from those that can be terms."""

from paec_control.languages import base_language
from paec_control.text.lexicon import lemma_of

_LONGEST_PARTICLE = 2  # letters, in a language with no list

# Articles, pronouns, prepositions, conjunctions and auxiliaries; inflected ones as their lemmas.
_FUNCTION_WORDS = {
    "en": """a an the this that these those it its i you your he his she her we our they their them
        me my us who whom whose which what where when why how there here of in on at to for from by
        with without into onto over under about as than through between before after during within
        via per up down out off and or but if then else so because while whether until unless not
        no nor be is are was were been being have has had do does did can cannot could may might
        must shall should will would all any each every some both either neither other another such
        only also too very just more most less yet already still again please s t don doesn didn
        isn aren wasn won couldn re ll ve""",
    "de": """der die das ein kein dieser jener jeder alle all ich du er sie es wir ihr sich man
        mein dein sein unser euer wer was wo wann wie welcher da dort hier von vom in im ins an am
        auf aus bei beim mit nach zu zum zur für um durch über unter vor zwischen ohne gegen bis
        seit ab als und oder aber wenn falls ob dass weil da damit dann so während nicht haben
        werden können müssen sollen dürfen wollen mögen möchten nur auch noch schon bereits sehr
        mehr bitte andere anderer dies ist sind wird""",
    "fr": """le la les l un une des du de d ce cet cette ces c je j tu il elle on nous vous ils
        elles se s lui leur y en mon ton son sa ses notre votre qui que qu quoi dont où quel lequel
        celui cela ceci à au aux dans sur sous par pour avec sans vers chez entre avant après depuis
        comme et ou mais si donc car lorsque quand ne n pas non aucun être est sont avoir pouvoir
        devoir tout chaque autre même aussi plus moins très déjà encore""",
    "es": """el la los las lo un una unos unas este ese aquel yo tú él ella usted se le les su sus
        mi tu que quien cual donde de del a al en con sin por para sobre entre desde hasta como y e
        o u pero si no ni ser estar haber poder deber todo cada otro más menos muy ya también""",
    "it": """il lo la i gli le l un uno una questo quello io tu lui lei si ci ne suo tuo che chi cui
        dove di del dello della dei degli delle dell a al alla ai alle all da dal dalla in nel nella
        nei nell con senza su sul sulla per tra fra come e ed o ma se non essere avere potere dovere
        tutto ogni altro più meno molto già anche""",
    "nl": """de het een deze dit die dat ik je jij u hij zij ze we wij zich uw zijn hun wie wat waar
        er van in op aan bij met zonder naar te voor om door over onder uit tot als en of maar dan
        niet geen hebben worden kunnen moeten zullen mogen alle elk ander meer ook nog al alleen""",
    "pt": """o a os as um uma este esse aquele isto isso eu ele ela você se seu sua que quem qual
        onde de do da dos das em no na nos nas ao à com sem por pelo pela para sobre entre até como
        e ou mas não nem ser estar ter haver poder dever todo cada outro mais menos muito já""",
    "ro": """un o unui unei unor niște acest această acel cel al a ai ale eu tu el ea se își său
        dumneavoastră care ce cine unde de la în pe cu fără din prin pentru după până între sub
        despre ca și şi sau dar dacă că să nu fi este sunt avea putea trebui trebuie va vor tot
        fiecare alt mai foarte deja""",
    "ja": "の は が を に へ と で も か や て た だ す ま し る な い",
    "ru": """и а но или да не ни бы же ли что как если чтобы когда чем то это этот тот весь все я ты
        он она оно мы вы они себя свой мой ваш наш который в во на с со к по из от до для за о об у
        при без под над через быть мочь должен уже ещё только также так""",
    "ar": """و أو ثم بل لكن لا لم لن ليس ما من في على إلى عن مع عند بين بعد قبل حتى إذا إن أن قد هل
        هذا هذه ذلك تلك الذي التي هو هي هم كل أي غير كان يكون تم يتم يمكن يجب""",
    "hi": """और या लेकिन का की के को में से पर ने तक लिए साथ है हैं था थी थे हो होना करना जाना
        सकना रहना चाहिए नहीं न यह वह ये वे इस उस एक कोई सभी जो कि भी ही तो यदि आप कृपया""",
    "th": """และ หรือ แต่ ของ ที่ ใน บน จาก ถึง กับ ด้วย โดย สำหรับ เพื่อ ให้ ได้ ไม่ เป็น คือ มี จะ
        ถูก การ ความ นี้ นั้น แล้ว ต้อง ว่า ถ้า""",
    "zh": "的 地 得 了 着 是 在 和 与 或 把 被 将 这 那 个 吗 请 不 已",
}
_LISTS = {language: frozenset(words.split()) for language, words in _FUNCTION_WORDS.items()}


def is_content_word(word: str, language: str) -> bool:
    """It has letters and no digit, and is not a word of grammar, unless as an acronym."""
    if not any(map(str.isalpha, word)) or any(map(str.isdigit, word)):
        return False
    if len(word) > 1 and word.isupper():
        return True
    listed = _LISTS.get(base_language(language))
    if listed is None:  # a script without case tends to write more in a character
        return len(word) > _LONGEST_PARTICLE or word.lower() == word.upper()
    if len(word) == 1 and word.lower() != word.upper():
        return False
    return word.lower() not in listed and lemma_of(word, language) not in listed
