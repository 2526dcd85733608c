"""Which columns of a table hold its ratings: one that is named as a label, several raters', or one of that shape."""

from collections.abc import Collection, Iterable
from functools import partial

from ranktrial.core.labels import look_like_grades
from ranktrial.formats.cells import is_number
from ranktrial.formats.columns import (
    ANY_DOC_ID,
    LABEL,
    QUERY_ID,
    QUERY_TEXT,
    Columns,
    measures_something_else,
    plain_name,
    words_in,
)
from ranktrial.formats.paths import Table
from ranktrial.formats.roles import (
    Cells,
    RoleFinder,
    are_numbers,
    are_whole,
    count_up,
    missing_pair_shapes,
    numbers_in,
    queries_fit,
)

LABEL_ROLES = {
    "qid": (*QUERY_ID, "scenarioid"),
    "query": QUERY_TEXT,
    "doc": ANY_DOC_ID,
    "label": (*LABEL, "choices"),
    "score": ("score",),
    "rank": ("rank", "ranking", "position"),
}
SHEET_START = ["query", "docid", "rating"]
"""Quepid's CSV and ranktrial's sheets begin so, and columns that are added to them take no role."""
SHEET_ROLES = {role: (*set(SHEET_START).intersection(known), *known) for role, known in LABEL_ROLES.items()}
SWAPPED = "This looks like a run: are the run and the qrels swapped?"
_LOWEST_GRADE, _HIGHEST_GRADE = -2, 10
_RELEVANCE_WORDS = {"relevance", "relevancy", "relevant", "judgment", "judgement"}
_LABEL_WORDS = {*_RELEVANCE_WORDS, "label", "rating", "grade", "rel"}
_FINAL_WORDS = {"final", "consensus", "adjudicated", "gold", "majority"}
_QUALIFIERS = {*_FINAL_WORDS, "mean", "median", "human", "manual", "overall", "is", "score", "value", "level", "binary"}
"""With any other word, such as product or suggestion, a name like rating may be that of something else."""
_RATER_WORDS = {"rater", "judge", "annotator", "assessor", "reviewer", "labeler", "labeller", "grader", "expert"}


def tells_of_the_rating(name: str) -> bool:
    """Return whether a column's name suggests a rating, a rater or a figure about them."""
    return not (_LABEL_WORDS | _RATER_WORDS).isdisjoint(word.removesuffix("s") for word in words_in(name))


def label_roles(
    table: Table, columns: Columns, words: Collection[str], is_sheet: bool, needs_doc: bool
) -> tuple[dict[str, int], list[int]]:
    """Return the roles in a table of labels, and the columns of ratings: one, several raters', or none for id lists.

    The role `final` is a column that overrules the ratings where it is filled. `words` are the labels that have a
    grade in the label map. In a sheet, a column that was added is no rival.
    """
    plain = list(map(plain_name, table.names))
    found = RoleFinder(table, SHEET_ROLES if set(SHEET_START) <= set(plain) else LABEL_ROLES, columns)
    if not (found.has("qid", "query") and found.has("doc") and found.has("label", "score")):
        found.look_deeper("qid", "query", "doc", "label", "score", "rank")
    if "label" in found.named:
        raters = found.named["label"]
    elif found.has("label") and (is_sheet or plain[:3] == SHEET_START):
        raters = [found.at["label"]]
        found.is_choice |= any(plain[at] in LABEL for at in found.free())
    else:
        raters = _ratings_by_name(found, words)
    if not raters and found.has("rank"):
        raise found.missing(["label"], SWAPPED)
    found.keep("qid", "query", "doc", "final", label=raters)
    shapes = missing_pair_shapes(found)
    if not needs_doc and not found.has("doc"):
        del shapes["doc"]
    if not raters and not ("doc" in found.named and table.ends_in_lists(found.at["doc"])):
        shapes["label"] = partial(_are_mostly_ratings, words=words)
    if shapes and not found.by_shape(shapes, partial(_labels_fit, words=words)):
        raise found.missing(list(shapes))
    if "label" in shapes:
        raters = [found.at["label"]]
        may_be_elsewhere = any(table.holds_lists(at) and _are_grades(table.cells(at), words) for at in found.free())
        name = found.name(raters[0])
        if may_be_elsewhere or measures_something_else(name) or tells_of_the_rating(name):
            raise found.missing(["label"])
    found.settle_ids()
    return found.settled(), raters


def _score_as_label(found: RoleFinder, words: Collection[str]) -> list[int]:
    """Return the column named score, unless it seems to be a search's."""
    if not found.has("score") or found.has("rank") or "score" in found.named:
        return []
    table, score = found.table, found.at["score"]
    if table.keys(score)[:-1] not in ([], table.keys(found.at.get("doc", score))[:-1]):
        return []  # It lies apart from the document, as a model's does in an annotation tool's metadata.
    others = (at for at in found.free() if not measures_something_else(found.name(at)))
    rivals = [at for at in others if are_whole(table.cells(at)) and _are_grades(table.cells(at), words)]
    if rivals and "iteration" not in table.names and not look_like_grades(numbers_in(table.cells(score))):
        raise found.either("label", [score, *rivals])
    return [score]


def _labels_fit(cells: dict[str, Cells], guessed: Collection[str], words: Collection[str]) -> bool:
    if "query" in guessed and not queries_fit(cells):
        return False
    if "label" not in guessed:
        return True
    may_be_ranks = len(set(numbers_in(cells["label"]))) > 1 and count_up(cells, "label")
    return _are_grades(cells["label"], words) and not may_be_ranks


def _are_mostly_ratings(cells: Cells, words: Collection[str]) -> bool:
    """Return whether most cells are numbers or mapped words, so that a typo is named and does not hide its column."""
    ratings = [rating for cell in cells for rating in cell.split("|") if rating]
    return 2 * sum(is_number(rating) or rating.casefold() in words for rating in ratings) >= len(ratings) > 0


def _are_grades(cells: Cells, words: Collection[str]) -> bool:
    numbers = numbers_in([rating for cell in cells for rating in cell.split("|") if rating.casefold() not in words])
    return _are_mostly_ratings(cells, words) and all(_LOWEST_GRADE <= number <= _HIGHEST_GRADE for number in numbers)


def _ratings_by_name(found: RoleFinder, words: Collection[str]) -> list[int]:
    """Return the column of labels that the names show, or else those of the raters, or none."""
    table = found.table
    graded = [at for at in found.free() if _may_hold_ratings(found, at, words)]
    names = {at: words_in(found.name(at)) for at in graded}
    raters = [at for at in graded if _names_a_rater(names[at])]
    labels = [at for at in graded if _names_a_label(names[at])]
    found.is_choice |= any(tells_of_the_rating(found.name(at)) for at in graded)
    final = _only_one(found, [at for at in labels if not _FINAL_WORDS.isdisjoint(names[at])])
    others = [at for at in labels if _FINAL_WORDS.isdisjoint(names[at])]
    if final and len(table.cells(final[0])) >= len(table.rows):
        return final
    if "label" in found.at:
        chosen = _only_one(found, [found.at["label"], *_rivals_of_a_known_name(found, others)])
    else:
        chosen = _only_one(found, others) or raters or _score_as_label(found, words)
    if not chosen and not found.has("score", "rank") and list(map(plain_name, table.names[:2])) == SHEET_START[:2]:
        chosen = _judges_of_a_book(found, [at for at in found.free() if at not in final], words)
        found.is_choice |= bool(chosen)
    if final and chosen:  # Whoever settles the raters' disputes fills in only those rows.
        found.choose("final", final[0])
    return chosen or final


def _may_hold_ratings(found: RoleFinder, at: int, words: Collection[str]) -> bool:
    if measures_something_else(found.name(at)) or not tells_of_the_rating(found.name(at)):
        return False
    cells = found.table.cells(at)
    is_a_rerankers_score = found.has("rank") and are_numbers(cells) and not are_whole(cells)
    return _are_grades(cells, words) and not is_a_rerankers_score


def _names_a_rater(words: list[str]) -> bool:
    """Return whether these are the words of rater_1, Judge B or rating2. A bare rater says who rated."""
    return len(words) > 1 and (words[0] in _RATER_WORDS or (words[0] in _LABEL_WORDS and words[-1].isdecimal()))


def _names_a_label(words: list[str]) -> bool:
    own = {word if word in _QUALIFIERS else word.removesuffix("s") for word in words}
    return own <= _LABEL_WORDS | _QUALIFIERS


def _rivals_of_a_known_name(found: RoleFinder, alike: list[int]) -> list[int]:
    """Return the other columns that may be the label. One that is named rating may well be the product's own."""
    table = found.table
    rivals = [at for at in found.free() if plain_name(found.name(at)) in LABEL_ROLES["label"]]
    if plain_name(found.name(found.at["label"])) == "rating":
        rivals += alike
        if (
            found.has("score")
            and not found.has("rank")
            and look_like_grades(numbers_in(table.cells(found.at["score"])))
        ):
            rivals.append(found.at["score"])
    return rivals


def _only_one(found: RoleFinder, candidates: list[int]) -> list[int]:
    """Return the first candidate, or refuse the table if another has other ratings."""
    table = found.table

    def differs(at: int) -> bool:
        numbers = numbers_in(table.cells(at))
        if not numbers:  # Words beside a number are its name, unless they are an annotation of their own.
            return bool(table.lists(at) and table.cells(at))
        return numbers != numbers_in(table.cells(candidates[0]))

    if rivals := list(filter(differs, dict.fromkeys(candidates[1:]))):
        raise found.either("label", [candidates[0], *rivals])
    return candidates[:1]


def _judges_of_a_book(found: RoleFinder, columns: Iterable[int], words: Collection[str]) -> list[int]:
    """Return the columns of a Quepid book's CSV, each of which is named after a person and holds whole grades."""
    judges = []
    for at in columns:
        name, cells = found.name(at), found.table.cells(at)
        is_person = "@" in name or "_" not in name
        if measures_something_else(name):
            continue
        if (
            is_person
            and not tells_of_the_rating(name)
            and _are_grades(cells, words)
            and look_like_grades(numbers_in(cells))
        ):
            judges.append(at)
        elif cells and are_numbers(cells):
            return []
    has_bars = any("|" in cell for at in judges for cell in found.table.cells(at))
    return judges if len(judges) > 1 or has_bars else []  # A lone column is left to be judged by its shape.
