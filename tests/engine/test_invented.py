from hypothesis import given
from hypothesis import strategies as st

from rlmd.contract.events import AttemptStarted, CellFinished, ModelReplied, RunPrepared, RunQueued
from rlmd.contract.history import History
from rlmd.contract.spec import RunSpec
from rlmd_worker.checks import invented
from rlmd_worker.checks.figures import Figures

CELLS = ["a = 1234.5", "a = b", "b = 777.25", "a += 1", "print(a > b)", "f(", "a = [a, 4321]"]
SUBMITS = ["SUBMIT(a)", "SUBMIT([b, 4321])", "a = 777.25\nSUBMIT(a)"]
PAYLOAD = [1234.5, 777.25, 4321]


def begin():
    prepared = RunPrepared(seed=1, sources=[], system="", prompt="")
    return History([RunQueued(run_id="run_1", spec=RunSpec(task="x")), prepared])


def reply(history, code):
    turn = len(history.turns) + 1
    history.apply(
        ModelReplied(turn=turn, content="", finish_reason="stop", code=code, usage=None, seconds=0)
    )


def finish_cell(history, output):
    history.apply(CellFinished.model_construct(turn=len(history.turns), output=output, ending="ok"))


def test_each_turn_is_parsed_a_fixed_number_of_times(monkeypatch):
    parsed, parse = [], invented.parse
    monkeypatch.setattr(invented, "parse", lambda code: parsed.append(code) or parse(code))
    history = begin()
    for turn in range(200):
        reply(history, f"SUBMIT({turn + 5000.125})")
        assert invented.invented_numbers(history, turn + 5000.125) == [turn + 5000.125]
        finish_cell(history, "")
    assert len(parsed) <= 2 * 200


@given(
    st.lists(
        st.tuples(
            st.sampled_from(CELLS + SUBMITS),
            st.sampled_from(["", "1,234.5", "777.25 4321"]),
            st.booleans(),
        ),
        max_size=12,
    )
)
def test_a_resumed_run_gets_the_same_verdict_as_one_checked_turn_by_turn(turns):
    history = begin()
    for code, output, starts_afresh in turns:
        reply(history, code)
        if "SUBMIT" in code:
            resumed = invented.invented_numbers(History(history.events), PAYLOAD)
            assert invented.invented_numbers(history, PAYLOAD) == resumed
        finish_cell(history, output)
        if starts_afresh:
            after = len(history.turns)
            history.apply(
                AttemptStarted(strategy="", after_turn=after, model="", effort=None, carried="")
            )


@given(st.lists(st.lists(st.integers(1000, 1100), max_size=20), max_size=20))
def test_figures_added_in_batches_are_all_held(batches):
    figures = Figures([])
    for batch in batches:
        figures.add(batch)
    added = {figure for batch in batches for figure in batch}
    for figure in (1001, 1013, 1057, 1099):
        assert figures.hold(figure, exactly=True) == (figure in added)
