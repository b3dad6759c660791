"""The closed lists of English words that grading relies on, folded as `words.fold` folds them."""

from dateutil.parser import parserinfo


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _count(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * index for index, word in enumerate(words.split())}


ARTICLES = _set("a an the")
COPULAS = _set("is was are were be called named")
AUXILIARIES = _set("is was are were do does did has have had can could will would should")
INTERROGATIVES = _set("who whom whose what which where when how why")
NEGATIONS = _set("not never neither nor isnt wasnt arent werent doesnt didnt dont cannot cant")
FUNCTION_WORDS = (
    ARTICLES
    | AUXILIARIES
    | INTERROGATIVES
    | _set(
        """of in on at to for from by with as and or but so if than that this these those it its
        he she they his her their him them i im you your we our me my be been being there here also
        about into between during after before around approximately both however yes sorry"""
    )
)
# Words that a name may gain or lose and stay the same name.
TITLES = _set(
    """mr mrs ms miss dr doctor sir dame lord lady king queen prince princess president general
    captain saint pope emperor professor senator jr sr mount lake river inc ltd fc"""
)
PARTICLES = _set("of the de del della da di du la le van von der den bin al el upon")
# Words that make another name of the one they precede: York, New York.
QUALIFIERS = _set("new north south east west northern southern san santa los las")
# Words too common at the end of a name to stand for it.
GENERIC = _set(
    """city island isle ocean sea bay river lake mountain valley park street road square bridge
    tower palace castle house hall church university college school company group band party club
    team league cup award prize war act empire republic kingdom state union united county day show
    gospel museum station airport stadium center man woman boy girl brother sister family"""
)
ABBREVIATIONS = _set(
    "mr mrs ms dr saint mount jr sr vs gen prof jan feb aug sep sept oct nov dec approx"
)
SPELLINGS = {
    "&": "and", "%": "percent", "st": "saint", "mt": "mount", "jnr": "jr", "junior": "jr",
    "snr": "sr", "metre": "meter", "metres": "meters", "km": "kilometers", "ft": "feet",
    "kilometre": "kilometer", "kilometres": "kilometers", "litre": "liter", "litres": "liters",
    "kg": "kilograms", "centre": "center", "theatre": "theater", "colour": "color",
    "harbour": "harbor", "labour": "labor", "grey": "gray", "bce": "bc", "ce": "ad",
    "hr": "hour", "hrs": "hours", "mins": "minutes", "lb": "pounds", "lbs": "pounds",
    "cm": "centimeters", "mm": "millimeters", "aluminium": "aluminum", "sulphur": "sulfur",
    "mice": "mouse", "geese": "goose", "teeth": "tooth", "wolves": "wolf", "leaves": "leaf",
}  # fmt: skip
# Words that only make a date or an amount vaguer or more exact.
HEDGES = _set("early mid late circa c since over nearly almost roughly")
# Words that offer another answer, and words that make a guess of one.
ALTERNATIVES = _set("or alternatively otherwise")
GUESSING = _set(
    """maybe perhaps possibly probably likely either possible possibilities candidates options
    guess guesses say"""
)
_PAIRS = {
    "older": "younger", "earlier": "later", "first": "later", "larger": "smaller",
    "bigger": "smaller", "longer": "shorter", "taller": "shorter", "higher": "lower",
    "more": "fewer", "faster": "slower", "heavier": "lighter",
}  # fmt: skip
OPPOSITES = frozenset(map(frozenset, _PAIRS.items()))
NATIONALITIES = {
    "france": "french", "spain": "spanish", "england": "english", "scotland": "scottish",
    "wales": "welsh", "ireland": "irish", "britain": "british", "germany": "german",
    "greece": "greek", "netherlands": "dutch", "denmark": "danish", "sweden": "swedish",
    "norway": "norwegian", "finland": "finnish", "poland": "polish", "portugal": "portuguese",
    "switzerland": "swiss", "belgium": "belgian", "thailand": "thai", "peru": "peruvian",
}  # fmt: skip
NICKNAMES = {
    "bill": "william", "billy": "william", "bob": "robert", "bobby": "robert", "dick": "richard",
    "jim": "james", "jimmy": "james", "jack": "john", "joe": "joseph", "mike": "michael",
    "tom": "thomas", "tony": "anthony", "ted": "edward", "teddy": "theodore", "andy": "andrew",
    "liz": "elizabeth", "kate": "katherine", "nick": "nicholas", "steve": "stephen",
    "dave": "david", "charlie": "charles", "chuck": "charles", "larry": "lawrence",
}  # fmt: skip

ORDINALS = _count(
    """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth""",
    1,
) | _count("thirtieth fortieth fiftieth sixtieth seventieth eightieth ninetieth", 30, 10)
NUMBERS = (
    _count(
        """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
        fifteen sixteen seventeen eighteen nineteen""",
        0,
    )
    | _count("twenty thirty forty fifty sixty seventy eighty ninety hundred", 20, 10)
    | {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
    | ORDINALS
)
ROMAN = {
    tens + units: 10 * ten + unit
    for ten, tens in enumerate(["", "X", "XX", "XXX", "XL"])
    for unit, units in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
    if ten or unit
}
MONTHS = {name.lower(): number for number, own in enumerate(parserinfo.MONTHS, 1) for name in own}
