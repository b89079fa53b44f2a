import pytest

from vfstream.errors import VfstreamError
from vfstream.lab.lists import EnrolmentRow, Label, read_enrolment, read_protocol, read_trials

VISITS = 'claim\tpath\tprompt\tlabel\nZoë\t"a.wav,b.wav"\t"03651,52860"\ttarget\nbo\tc.wav\t\timpostor\n'


def written(folder, text, name="list.tsv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        VISITS,
        VISITS.replace('"', ""),
        "\ufeff" + VISITS.replace("\n", "\r\n"),
        VISITS.replace("\n", "\r"),
        VISITS.replace("\n", "\t\t\n\n"),
        VISITS.replace("\t", ";"),
        VISITS.replace("\t", ","),
        "Front door, May\n\n" + VISITS,
        VISITS.replace("claim\tpath", " Claim \tPATH").replace("target", "Target "),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    first, second = read_trials(written(tmp_path, text))
    assert (first.claim, first.prompts, first.label) == ("Zoë", ("03651", "52860"), Label.TARGET)
    assert (first.paths, first.written_path) == ((tmp_path / "a.wav", tmp_path / "b.wav"), "a.wav,b.wav")
    assert (second.claim, second.prompts, second.label) == ("bo", (), Label.IMPOSTOR)


def test_only_names_and_paths_are_required(tmp_path):
    written(tmp_path, "speaker\tpath\nbo\te/0.wav\n", "enroll.tsv")
    protocol = read_protocol(written(tmp_path, "path\tclaim\nc.wav\tbo\n"))
    assert protocol.enrolment == [EnrolmentRow("bo", tmp_path / "e/0.wav")]
    assert [(trial.claim, trial.label, trial.line) for trial in protocol.trials] == [("bo", None, 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no rows"),
        ("bo\n", "line 2: the path is missing"),
        ("bo\ta.wav\t12.0\n", "line 2: the prompt '12.0'"),
        ("bo\ta.wav,b.wav\t12345\n", "line 2: .* each of 2 recordings"),
        ("bo\ta.wav\t12345\towner\n", "line 2: the label 'owner'"),
        ("bo\ta.wav\t12345\ttarget\textra\n", "line 2: there are more cells"),
        ("bo\ta.wav\t12345\nbo\tb.wav\t3651\n", "line 3: .* leading zero"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    with pytest.raises(VfstreamError, match=message):
        read_trials(written(tmp_path, "claim\tpath\tprompt\tlabel\n" + rows))


def test_unreadable_lists_are_named(tmp_path):
    with pytest.raises(VfstreamError, match=r"absent\.tsv: No such file"):
        read_trials(tmp_path / "absent.tsv")
    with pytest.raises(VfstreamError, match="header that has claim and path"):
        read_trials(written(tmp_path, "bo\ta.wav\n"))
    (tmp_path / "wide.tsv").write_text(VISITS, encoding="utf-16")
    with pytest.raises(VfstreamError, match="UTF-8"):
        read_trials(tmp_path / "wide.tsv")


def test_a_person_belongs_to_one_group(tmp_path):
    with pytest.raises(VfstreamError, match="line 3: bo is in two groups"):
        read_enrolment(written(tmp_path, "speaker\tpath\tgroup\nbo\ta.wav\tg1\nbo\tb.wav\tg2\n"))
