"""The one list of a report's sections."""

from ranktrial.reports import sections as sections_module
from ranktrial.reports.blocks import Bullets, Cell, Column, Commands, Paragraph, Section, Table
from ranktrial.reports.sections import outline
from ranktrial.reports.terminal import plain_text
from ranktrial.reports.writers import to_markdown


def test_a_section_added_to_the_list_is_in_the_terminal_in_markdown_and_in_the_page(monkeypatch, show, pair):
    def causes(findings, on_page):
        tables = [Table([Column("cause", is_text=True)], [[Cell(cause)]]) for cause in ("stemming", "synonyms")]
        blocks = [Paragraph("A note."), *tables, Bullets(["A bullet."]), Commands(["a command"]), Paragraph("The end.")]
        yield Section("Causes", blocks, brief=True, key="causes")

    monkeypatch.setattr(sections_module, "_SECTIONS", [*sections_module._SECTIONS, causes])
    page = show(pair)
    for text in (plain_text(outline(pair)), to_markdown("", outline(pair)), page.inner_text("#causes")):
        parts = ["Causes", "A note.", "stemming", "synonyms", "A bullet.", "a command", "The end."]
        assert sorted(parts, key=text.index) == parts
    assert page.get_attribute("nav a:text('Causes')", "href") == "#causes"
    assert page.eval_on_selector_all("#causes table", "all => all.map(one => one.id)") == [
        "causes-table",
        "causes-table2",
    ]
