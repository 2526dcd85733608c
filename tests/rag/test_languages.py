"""Languages that put no spaces between words."""

import pytest
from support.commands import dataset, job, ranking, ranktrial, read_json, write, write_lines

from ranktrial.scoring.formulas import exact_match, rouge_l, token_f1

# A reference, an answer that lacks a part of it, and an answer about something else.
ANSWERS = {
    "Thai": ("รับประกันสองปีครับ", "รับประกันสองปี", "ซักผ้าด้วยน้ำร้อนประมาณสิบนาที"),
    "Lao": ("ຮັບປະກັນສອງປີເຕັມ", "ຮັບປະກັນສອງປີ", "ຊັກຜ້າດ້ວຍນ້ຳຮ້ອນ"),
    "Khmer": ("ការធានាមានរយៈពេលពីរឆ្នាំ", "មានរយៈពេលពីរឆ្នាំ", "បោកកន្សែងដោយទឹកក្តៅ"),
    "Burmese": ("အာမခံသည်နှစ်နှစ်ဖြစ်သည်", "အာမခံသည်နှစ်နှစ်", "ရေနွေးဖြင့်လျှော်ပါ"),
    "Tibetan": ("འགན་ལེན་ལོ་གཉིས་ཡིན།", "ལོ་གཉིས་ཡིན།", "ཆུ་ཚན་གྱིས་བཀྲུ།"),
    "Amharic": ("ዋስትናው፡ሁለት፡ዓመት፡ነው።", "ሁለት፡ዓመት፡ነው።", "በሙቅ፡ውሃ፡እጠብ።"),
    "rare Chinese characters": ("𠮷𠀋𡈽𡌛", "𠮷𠀋𡈽", "𡑮𡢽"),
}


@pytest.mark.parametrize("measure", [token_f1, rouge_l])
@pytest.mark.parametrize("language", ANSWERS)
def test_an_answer_scores_by_how_much_of_the_reference_it_has(language, measure):
    reference, partial, other = ANSWERS[language]
    assert measure(other, reference) < 0.2 < 0.6 < measure(partial, reference) < measure(reference, reference) == 1


def test_optional_spaces_make_no_difference_but_marks_and_numbers_do():
    assert exact_match("รับประกัน สอง\u200bปี 2 ปี", "รับประกันสองปี2ปี") == 1
    assert token_f1("ไม่", "ไม้") == token_f1("๑๒๓", "๑๒๔") == 0
    assert token_f1("ปี", "ปี") == 1


def test_the_command_scores_a_thai_answer():
    reference, answer, _ = ANSWERS["Thai"]
    write_lines("answers.jsonl", [{"user_input": "How long?", "response": answer, "reference": reference}])
    ranktrial("evaluate-answers", "answers.jsonl", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"]["token_f1"] == pytest.approx(2 * 10 / (10 + 13))


PASSAGES = {
    "保証期間は何年ですか": "電気ケトルの保証期間は購入日から二年間です。",
    "布巾の洗い方は": "綿の布巾は六十度で洗い、日陰で干してください。",
    "猫": "店内に猫を連れて入れます。",
    "ＵＳＢ": "充電にはUSBを使います。",  # noqa: RUF001
    "锅能装多少水": "蓝色的锅可以装五升水。",
    "주전자는": "주전자를 식초로 닦으세요.",
    "รับประกันกี่ปี": "กาต้มน้ำรับประกันสองปี",
    "ซักผ้าอย่างไร": "ให้ซักผ้าด้วยน้ำร้อน",
    "max retries": "失敗したらmaxRetriesまで繰り返す。",
}


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "suffix"), [("rag_docs", "md"), ("rag_code", "py")])
def test_the_recipes_find_each_passage_first(recipe, suffix):
    for number, text in enumerate(PASSAGES.values()):
        write(f"kb/{number}.{suffix}", text)
    write_lines("q.jsonl", [{"question": question, "quote": text} for question, text in PASSAGES.items()])
    assert job(f"experiment={recipe}", "dataset.root=kb", "dataset.questions=q.jsonl")["metrics"]["mrr@10"] == 1


@pytest.mark.slow
def test_the_cjk_index_tells_kyoto_from_tokyo():
    data = dataset({"kyoto": "京都の古い寺を歩く", "tokyo": "都と東京"}, {"q": "京都"}, {"q": {"kyoto": 1}})
    job(*data, "index=standard", folder="standard")
    job(*data, "index=cjk")
    assert (ranking("standard")["q"], ranking()["q"]) == (["tokyo", "kyoto"], ["kyoto"])
