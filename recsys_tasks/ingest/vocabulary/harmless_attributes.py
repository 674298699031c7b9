"""The attribute names that are known to hold no person's identity and no sensitive trait.

A name must match as a whole, so `country` does and `country_of_birth` does not.
"""

import re

from recsys_tasks.ingest.vocabulary.spelling import to_snake_case

USER_ATTRIBUTE = re.compile(
    r"((user|customer|member|account|home|billing|shipping|preferred)_)?"
    r"(age(_(group|range|band|bracket))?|gender|sex|occupation|profession"
    r"|country|region|state|province|city|market|store|language|locale|currency|time_?zone"
    r"|device(_type)?|platform|os|browser|(acquisition_|signup_)?channel"
    r"|((loyalty|subscription|membership)_)?(plan|tier)|(loyalty|membership)_level"
    r"|(signup|sign_up|registration|join)(_date|_year)?|(created|joined|registered)(_at)?"
    # Age, gender, country, city and language in German, French, Spanish, Italian and Portuguese.
    r"|alter|geschlecht|land|stadt|sprache|sexe|pays|ville|langue|edad|sexo|pa[ií]s|ciudad|idioma"
    r"|età|sesso|paese|citt[aà]|lingua|idade|cidade)"
    r"(_(id|code|name))?"
)
ITEM_ATTRIBUTE = re.compile(
    r"title|(sub_?)?categor(y|ies)|genres?|department|type|colou?r|size|material"
    r"|countr(y|ies)|language|status|availability"
)


def is_harmless_user_attribute(name: str) -> bool:
    return bool(USER_ATTRIBUTE.fullmatch(to_snake_case(name)))


def is_descriptive_attribute(name: str) -> bool:
    """Return whether a word in this column of users or items is no user's id, even if equal."""
    return is_harmless_user_attribute(name) or bool(ITEM_ATTRIBUTE.fullmatch(name))
