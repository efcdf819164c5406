"""Whether a mirrored object keeps its class, as far as the class names tell."""

from .readers.roles import words_of
from .records import Labels

# A name with one of these words has a side.
_SIDES = {"left", "right", "clockwise", "anticlockwise", "counterclockwise", "links", "rechts", "gauche", "droite"}
_SIDES |= {"izquierda", "derecha", "sinistra", "destra", "esquerda", "direita", "налево", "направо"}
_SIDE_CHARACTERS = "左右←→↰↱"
# These count only where two names differ in nothing else.
_LETTER_PAIRS = [("left", "right"), ("links", "rechts"), ("east", "west"), ("port", "starboard"), ("ccw", "cw")]
_WORD_PAIRS = [("l", "r"), ("e", "w"), ("lh", "rh"), ("lt", "rt")]
_MIRRORED_LETTERS = [{"b", "d"}, {"p", "q"}]


def _twins(names: list[str]) -> tuple[str, str] | None:
    by_letters = {name.lower(): name for name in names}
    by_words = {tuple(words_of(name)): name for name in names}
    for name in names:
        swapped = [
            by_letters.get(name.lower().replace(one, other)) for one, other in _LETTER_PAIRS if one in name.lower()
        ]
        words = words_of(name)
        for one, other in _WORD_PAIRS:
            if one in words:
                swapped.append(by_words.get(tuple(other if word == one else word for word in words)))
        if twin := next(filter(None, swapped), None):
            return name, twin
    return None


def why_no_flips(labels: Labels) -> str | None:
    """The reason to train without horizontal flips, or None if there is none."""
    if labels.format == "tt100k":
        return "a mirrored sign is another sign"
    names = list(labels.classes)
    for name in names:
        if _SIDES.intersection(words_of(name)) or any(character in name for character in _SIDE_CHARACTERS):
            return f"a mirrored {name!r} is of another class"
    letters = next((sorted(pair) for pair in _MIRRORED_LETTERS if pair <= set(names)), None)
    if twins := _twins(names) or letters:
        return f"a mirrored {twins[0]!r} is a {twins[1]!r}"
    return None
