"""What programs written for elasticsearch-ir-evaluator pass in and get back."""

from pydantic import BaseModel, ConfigDict

from ranktrial.reports.blocks import figure


class _Input(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class Passage(_Input):
    text: str
    vector: list[float] | None = None


class Document(_Input):
    id: str
    text: str | None = None
    title: str | None = None
    vector: list[float] | None = None
    passages: list[Passage] | None = None


class QandA(_Input):
    question: str
    answers: list[str]
    negative_answers: list[str] | None = None
    vector: list[float] | None = None


class Result(BaseModel):
    """The mean of each measure. FPR and BPref are None unless some question has negative answers."""

    Precision: float | None = None
    Recall: float | None = None
    MRR: float | None = None
    MAP: float | None = None
    CG: float | None = None
    nDCG: float | None = None
    FPR: float | None = None
    BPref: float | None = None

    def to_markdown(self) -> str:
        rows = "".join(f"| {name} | {figure(value)} |\n" for name, value in self)
        return "| Metric | Value |\n| --- | ---: |\n" + rows

    def _repr_markdown_(self) -> str:
        return self.to_markdown()
