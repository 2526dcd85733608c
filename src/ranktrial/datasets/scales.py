"""Putting the labels of several files on one scale.

The first file of people's labels sets it. A file with a scale of its own is converted, and a bare one takes the scale
of the labels that it joins. A model's grades are converted after the merge, where people's can calibrate them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ranktrial.core.labels import Labels
from ranktrial.core.scale import FOUR_GRADES, GRADES, SCALE_OPTION, TOP_GRADE, UNKNOWN, Scale, show_four_grades
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError
from ranktrial.formats.cells import Origin
from ranktrial.formats.inputs import Reading
from ranktrial.formats.label_collector import RATING_SCALE, LabelFile, on_scale

_MANY_LABELS = 20
"""A few corrections say nothing of a scale by the grades that they happen to lack. This many labels do."""
_LEAST_TOP_OF_STARS = 4


def on_one_scale(files: Sequence[LabelFile], reading: Reading) -> tuple[list[LabelFile], Scale]:
    """Return the files with their labels on one scale, and that scale."""
    graded = [file for file in files if file.labels.qrels]
    if not graded:
        return list(files), UNKNOWN
    if reading.scale:
        graded = _with_declared(graded, reading.scale, reading.awaits_ratings)
    elif not _are_of_jobs(graded):
        graded = _with_that_of_the_first(graded)
    for sheet in filter(_is_sheet, graded):
        _check_sheet(sheet)
    _refuse_ratings_from_one(graded)
    graded, scale = _converted(graded) if len(graded) > 1 else (graded, graded[0].labels.scale)
    in_order = iter(graded)
    return [next(in_order) if file.labels.qrels else file for file in files], scale


def on_judges_scale(judged: LabelFile, declared: Scale | None, earlier: Labels) -> LabelFile:
    """Give the user's scale to the grades of a job's judge function, unless it is meant for the earlier labels."""
    judged = replace(judged, is_rating_table=_is_by_function(judged))
    if declared is None or not judged.is_rating_table or (earlier.qrels and _shows_another(judged, declared, False)):
        return judged
    return _rated_on(declared, judged, f"Fix the function, or {SCALE_OPTION}.")


def scale_to_ask(labels: Labels) -> Scale:
    """Return the scale on which a sheet asks for more of these labels.

    That is their own if it has three grades. Only the raters know whether its middle one is `FOUR_GRADES`'s 1 or its 2.
    """
    if labels.spans is not None or not labels.has_human_grades:
        return FOUR_GRADES
    if labels.scale.top:
        return FOUR_GRADES if labels.scale.choices() == GRADES else labels.scale
    grades = labels.grades()
    return Scale(0, 2) if labels.count >= _MANY_LABELS and 1 in grades and max(grades) == 2 else FOUR_GRADES


def _are_of_jobs(files: list[LabelFile]) -> bool:
    """Return whether each file is all of a job's labels, which were scored on their own scale, known or not."""
    return all(file.is_scaled for file in files)


def _is_by_function(file: LabelFile) -> bool:
    """Return whether all the grades are a model's that states no scale."""
    tops = {one.top for given in file.labels.model_grades.values() for one in given.values()}
    return tops == {None} and not file.labels.has_human_grades


def _is_sheet(file: LabelFile) -> bool:
    return file.is_rating_table and file.labels.scale == FOUR_GRADES and file.labels.has_human_grades


def _check_sheet(sheet: LabelFile) -> None:
    _rated_on(FOUR_GRADES, sheet, f"Fix it. If the raters used another scale, give {SCALE_OPTION}.")
    if _top(sheet) == 1:
        warn(
            f"{sheet.origin.path}: its best rating is 1, which is not relevant on its scale of 0 to 3. If 1 was meant "
            f"as relevant, give --scale 0 1, or delete its column {RATING_SCALE}."
        )


def _with_declared(files: list[LabelFile], scale: Scale, awaits_ratings: bool) -> list[LabelFile]:
    """Give the user's scale to the files that it can be meant for. It may be meant for ratings still to come."""
    bare = [file for file in files if not file.labels.scale.is_known]
    meant = [file for file in bare if not _shows_another(file, scale, is_first=file is files[0])]
    # Before other files, a sheet of 0 and 1 keeps its scale: the user's may be for one that cannot take the sheet's.
    sheets = [file for file in files if _is_sheet(file) and (file is not files[0] or scale.high != 1)]
    meant += [sheet for sheet in sheets if scale.overrules_sheet(sheet.labels.grades())]
    is_stated = any((file.labels.scale.low, file.labels.scale.high) == (scale.low, scale.high) for file in files)
    if not (meant or is_stated) and awaits_ratings:
        meant = [file for file in bare if _top(file) > 1 and all(map(scale.holds, file.labels.grades()))]
    elif not (meant or is_stated):
        by_people = [file for file in files if file.labels.has_human_grades]
        # A sheet may have been rated on another scale than it asked for, and a function's grades only suggest one.
        meant = bare or [file for file in by_people if file.is_rating_table]
        if not (meant or by_people):
            meant = list(filter(_is_by_function, files))
        if not meant and files[0].labels.has_human_grades:
            raise InputError(
                f"{files[0].origin.path} has the scale {files[0].labels.scale} already. "
                "Leave out --scale or dataset.scale."
            )
    fix = f"Fix it, or {SCALE_OPTION}."
    if len(files) > 1:
        fix += f" A table on another scale than the rest says so in a column {RATING_SCALE}, as 0..3."
    return [_rated_on(scale, file, fix) if any(file is one for one in meant) else file for file in files]


def _with_that_of_the_first(files: list[LabelFile]) -> list[LabelFile]:
    """Give bare files the scale of the labels that they join."""
    first, *later = files
    scale = first.labels.scale
    if scale.top:
        return [first, *(file if file.labels.scale.is_known else _joined(file, first) for file in later)]
    if later and not first.is_rating_table and first.labels.has_human_grades and _top(first) == 1:
        # A sheet that shows no documents looks like any other table of ratings.
        return [first, *(_as_sheet(file) for file in later)]
    return files


def _joined(file: LabelFile, first: LabelFile) -> LabelFile:
    scale, grades = first.labels.scale, file.labels.grades()
    is_many = file.labels.count >= _MANY_LABELS
    if _shows_another(file, scale, is_first=False):
        return file
    if not first.labels.has_human_grades and (is_many or not all(map(scale.holds, grades))):
        return file  # The model's grades are converted to people's scale.
    fix = f"Give this file's own scale as {SCALE_OPTION}."
    if is_many and scale.relevant_from and 0 < max(grades) < min(scale.top or 0, TOP_GRADE):
        raise InputError(
            f"{file.origin.path} has no label above {max(grades):g}, so it may not be on the scale of "
            f"{first.origin.path}, which ends at {scale.high:g}. {fix}"
        )
    if not scale.low and max(grades) <= (scale.top or 0) and not file.is_rating_table:
        return replace(file, labels=replace(file.labels, scale=scale))  # Qrels may mark spam with a label below 0.
    return _rated_on(scale, file, f"That is the scale of {first.origin.path}. {fix}")


def _shows_another(file: LabelFile, scale: Scale, is_first: bool) -> bool:
    """Return whether a bare file's labels show that it is on another scale than the files beside it."""
    grades = file.labels.grades()
    if not file.labels.has_human_grades:
        are_stars = 0 < scale.low <= min(grades) and max(grades) >= _LEAST_TOP_OF_STARS
        return not (are_stars or _may_start_at_one(file))
    if file.is_rating_table:
        return is_first and max(grades) == 1
    if is_first:
        return max(grades) != scale.high or min(grades) < scale.low
    return scale.low > 0 and (max(grades) <= 1 or min(grades) < scale.low)


def _rated_on(scale: Scale, file: LabelFile, fix: str) -> LabelFile:
    return replace(file, labels=on_scale(file.labels, scale, Origin(file.origin.path), fix))


def _as_sheet(file: LabelFile) -> LabelFile:
    labels = file.labels
    is_like_one = file.is_rating_table and file.queries and labels.has_human_grades and not labels.scale.is_known
    if is_like_one and show_four_grades(labels.grades()):
        return replace(file, labels=replace(labels, scale=FOUR_GRADES))
    return file


def _may_start_at_one(file: LabelFile, least_top: float = _LEAST_TOP_OF_STARS) -> bool:
    """Return whether a table looks like ratings in which 1 is the worst, and not the least that is relevant."""
    labels = file.labels
    if labels.scale.is_known or not file.is_rating_table or not (labels.has_human_grades or labels.model_grades):
        return False
    grades = labels.grades()
    return min(grades) == 1 and (max(grades) >= least_top or any(grade % 1 for grade in grades))


def _refuse_ratings_from_one(files: list[LabelFile]) -> None:
    """Refuse such a table, unless it joins bare labels that start at 0 and reach as high.

    Whole ratings of 1 to 3 are read as written, until a sheet or a judge joins many of them with a 0 for the worst.
    """
    is_joined = any(file.labels.scale == FOUR_GRADES for file in files)
    for file in files:
        least_top = TOP_GRADE if is_joined and file.labels.count >= _MANY_LABELS else _LEAST_TOP_OF_STARS
        if not _may_start_at_one(file, least_top):
            continue
        top = _top(file)
        others = (other.labels.grades() for other in files if not other.labels.scale.is_known)
        if not any(min(grades) <= 0 and max(grades) >= top for grades in others):
            high = math.ceil(top)
            raise InputError(
                f"{file.origin.path}: its ratings run from 1 to {top:g}, so 1 may be the worst. If it is, give "
                f"--scale 1 {high}, or in a config dataset.scale=[1,{high}]. If 1 is relevant, start the scale at 0."
            )


def _converted(files: list[LabelFile]) -> tuple[list[LabelFile], Scale]:
    """Convert people's labels and those from clicks to the scale of the first that people gave, or else a model."""
    by_people = [file for file in files if file.labels.has_human_grades]
    by_people.sort(key=lambda file: file.labels.scale == FOUR_GRADES)  # A sheet is made to be converted.
    if _are_of_jobs(files):  # Which job is the older must not change the figures.
        by_people.sort(key=lambda file: file.labels.scale.is_known)
    leading = by_people or [file for file in files if file.labels.model_grades]
    if not leading:
        return files, files[0].labels.scale
    if all(not file.labels.scale.is_known for file in files):
        return files, UNKNOWN
    bare_top = max((_top(file) for file in leading if not file.labels.scale.is_known), default=0)
    tops = [(file.labels.scale.top or bare_top, file.labels.scale) for file in (*leading, *files)]
    top, scale = next(((top, scale) for top, scale in tops if top > 0), (0, UNKNOWN))
    if any(file.labels.scale.relevant_from for file in files):
        scale = _with_shared_threshold(scale, top, leading)
    target = Scale(0, top, scale.relevant_from)

    def converted(file: LabelFile) -> LabelFile:
        own = file.labels.scale
        if own.is_of_clicks:
            own = Scale(0, _top(file))
        elif not file.labels.has_human_grades:
            return file
        elif not own.is_known:
            own = Scale(0, bare_top)
        if own.top == top:
            return file
        return replace(file, labels=file.labels.regraded(lambda grade: own.converted(grade, target), scale))

    return list(map(converted, files)), scale


def _with_shared_threshold(scale: Scale, top: float, files: list[LabelFile]) -> Scale:
    """Start relevance above what a sheet or a judge calls related, if the scale is fine enough to have that grade.

    Otherwise the same hit would count for more in the earlier labels than in the new ones, and favour the old search.
    """
    if top == FOUR_GRADES.top:
        return replace(scale, high=scale.high or top, relevant_from=scale.relevant_from or FOUR_GRADES.relevant_from)
    own_grades = (grade for file in files if (file.labels.scale.top or top) == top for grade in file.labels.grades())
    if scale.relevant_from is None and (top > TOP_GRADE or any(grade % 1 for grade in own_grades)):
        return replace(scale, high=scale.high or top, relevant_from=top / 2)
    return scale


def _top(file: LabelFile) -> float:
    return max(file.labels.grades())
