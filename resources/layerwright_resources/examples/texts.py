"""Example texts, put together at random from a few phrases."""

import random
import re
from pathlib import Path

import numpy as np

from layerwright_resources.examples.base import Columns, Example, as_csv

_GOODS = "{lamp|kettle|jacket|bicycle|desk|printer|blender|backpack|camera|rug}"
_OPENINGS = "{|||Hello, |Hi, |Good morning, |Sorry to bother you, but |Quick question: }"
_CLOSINGS = "{|||| Thanks.| Please help.| Thank you!| It is urgent.}"
_REQUESTS = {
    "delivery": (
        f"{{where is|when will I get|can you track|I am still waiting for}} {{my|the}} {{order|parcel|{_GOODS}}}?",
        f"the {_GOODS} {{hasn't arrived|never came|is late|went to the wrong address|should have come yesterday}}.",
    ),
    "refund": (
        f"{{I want|can I have|please give me|how do I get}} {{a refund|my money back}} for the {_GOODS}?",
        f"I {{would like to return|am sending back|no longer want|changed my mind about}} the {_GOODS}.",
    ),
    "damage": (
        f"{{my|the}} {_GOODS} {{arrived|came|is|was}} {{broken|cracked|scratched|torn|in pieces|damaged}}.",
        f"the new {_GOODS} {{doesn't work|fell apart|has a dent|has a part missing}}.",
    ),
    "payment": (
        f"{{I was charged twice|my card was declined|the invoice is wrong|I paid too much}} for the {_GOODS}.",
        f"{{can|how do}} I pay for {{my order|the {_GOODS}}} {{by card|in instalments|by transfer|with a voucher}}?",
    ),
    "account": (
        "I {can't|am unable to|don't know how to} {log in|sign in|reset my password|change my email address}.",
        "{my account is locked|I forgot my password|please delete my account|the login code doesn't work}.",
    ),
    "stock": (
        f"{{do you have|do you sell|can I order}} the {_GOODS} in {{red|blue|black|another size|a larger size}}?",
        f"{{when will|will}} the {_GOODS} be {{back in stock|available again|on sale}}?",
    ),
}
_ANIMALS = ("fox", "heron", "badger", "otter", "crow", "hare", "tortoise", "owl", "beaver", "mouse")
_THINGS = ("a key", "an apple", "a lantern", "a map", "a bell", "an egg", "a boot", "a ribbon")
_FABLE = (
    "{One morning|One night|Long ago|Last winter|After the storm}, the HERO found THING "
    "{by the river|under an oak|in the snow|behind the mill|on the road}.\n"
    '"{That is mine|Give it to me|I saw it first|What a treasure}," {said|cried|whispered} the RIVAL.\n'
    "The HERO {thought for a while|only laughed|looked at the sky|sat down}, and then "
    "{gave the ITEM to|hid the ITEM from|shared the ITEM with|sold the ITEM to} the RIVAL.\n"
    "{So|In the end|That evening} the RIVAL {went home|fell asleep|sang a song|said nothing}, and the HERO "
    "{was glad|walked on|was a little wiser|never spoke of the ITEM again}.\n\n"
)


def _filled(template: str, chance: random.Random) -> str:
    """With one of the alternatives in each {a|b}, innermost first."""
    while "{" in template:
        template = re.sub(r"\{([^{}]*)\}", lambda match: chance.choice(match[1].split("|")), template)
    return template


def requests(count: int = 1500) -> Columns:
    """Messages to a shop, with a slip of the finger now and then."""
    chance = random.Random(0)
    topics, messages = chance.choices(list(_REQUESTS), k=count), []
    for topic in topics:
        message = _filled(_OPENINGS + chance.choice(_REQUESTS[topic]) + _CLOSINGS, chance)
        messages.append("".join(letter for letter in message[0].upper() + message[1:] if chance.random() > 0.01))
    return {"message": np.array(messages), "topic": np.array(topics)}


def write_fables(path: Path, count: int = 700) -> None:
    """To finish one, a model has to remember who is in it."""
    chance, fables = random.Random(0), []
    for _ in range(count):
        (hero, rival), thing = chance.sample(_ANIMALS, 2), chance.choice(_THINGS)
        fable = _filled(_FABLE, chance).replace("HERO", hero).replace("RIVAL", rival)
        fables.append(fable.replace("THING", thing).replace("ITEM", thing.split()[1]))
    path.write_text("".join(fables), "utf-8", newline="\n")


EXAMPLES = (
    Example(
        "Shop messages",
        "Text classification: what a customer writes about.",
        "message-text",
        as_csv(requests),
        "text_classification",
    ),
    Example(
        "Fables",
        "Language modelling: it learns to tell its own.",
        "book-open-variant",
        write_fables,
        "language_modeling",
        {"vocabulary": 600},
        suffix=".txt",
    ),
)
