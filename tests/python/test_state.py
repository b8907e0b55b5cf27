import json
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gamut
import numpy as np
import onnx
import pytest
from conftest import assert_close, make_model, rand, reference

DECODER = make_model(
    """(float[batch, 2, past, 8] past_key, int64[batch, seq] ids, float[batch, 2, past, 8] past_value)
    => (float[?, ?, ?, ?] present_value, float[?, ?, ?, ?] y, float[?, ?, ?, ?] present_key) {
        x = Gather(table, ids)
        q = Transpose<perm=[0, 2, 1, 3]>(x)
        k = Tanh(q)
        present_key = Concat<axis=2>(past_key, k)
        present_value = Concat<axis=-2>(past_value, q)
        kt = Transpose<perm=[0, 1, 3, 2]>(present_key)
        scores = MatMul(q, kt)
        weights = Softmax(scores)
        mixed = MatMul(weights, present_value)
        late = Gather(short_table, ids)
        shift = ReduceSum(late)
        y = Add(mixed, shift)
    }""",
    table=rand(50, 2, 8),
    short_table=rand(40) / 10,
)
CACHE = {"state": "past_*=present_*", "dims": {"batch": "1:3", "seq": "1:20", "past": "0:40"}}
RECURRENT = make_model(
    """(float[batch, 4] x, float[rows, 4] h, int64 steps) => (float[?, 4] y, float[?, 4] h_next, int64 steps_next) {
        mixed = MatMul(h, w)  sum = Add(mixed, x)  h_next = Tanh(sum)
        steps_next = Add(steps, one)  scale = Gather(scales, steps)  y = Mul(h_next, scale) }""",
    w=rand(4, 4),
    one=1,
    scales=rand(5),
)


def ids(batch, seq):
    return np.random.default_rng([batch, seq]).integers(0, 40, (batch, seq))


class Stateless:
    """ONNX Runtime, with the state passed in and out."""

    def __init__(self, model, pairs, **state):
        self.call, self.pairs, self.state = reference(model.SerializeToString()), pairs, state

    def run(self, feed):
        outputs = self.call(feed | self.state)
        self.state = {name: outputs.pop(output) for name, output in self.pairs.items()}
        return outputs


def stateless_decoder(batch):
    empty = np.zeros((batch, 2, 0, 8), np.float32)
    return Stateless(
        DECODER, {"past_key": "present_key", "past_value": "present_value"}, past_key=empty, past_value=empty
    )


def follow(session, expected, batch, lengths):
    for length in lengths:
        assert_close(session.run({"ids": ids(batch, length)}), expected.run({"ids": ids(batch, length)}))


@pytest.fixture(params=["in place", "copied"])
def decoder(request, build):
    if request.param == "in place":
        return build(DECODER, **CACHE)
    with pytest.warns(UserWarning, match="copies the state 'past_key'"):
        return build(DECODER, state={"past_*": "present_*"})


def test_a_cache_gives_the_stateless_results_through_truncate_copy_and_reset(decoder):
    assert (list(decoder.inputs), list(decoder.outputs)) == (["ids"], ["y"])
    expected = stateless_decoder(3)
    follow(decoder, expected, 3, [17, 1, 1, 5])
    assert decoder.state_sizes == {"batch": 3, "past": 24}

    decoder.truncate(past=9, batch=2)
    expected.state = shared = {name: array[:2, :, :9] for name, array in expected.state.items()}
    twin = decoder.copy()
    follow(decoder, expected, 2, [3, 1])
    expected.state = shared
    follow(twin, expected, 2, [1, 2])

    decoder.reset()
    follow(decoder, stateless_decoder(1), 1, [2, 1])
    decoder.truncate(past=0)
    follow(decoder, stateless_decoder(3), 3, [4])
    follow(twin, expected, 2, [6])


def test_appending_in_place_runs_no_kernel_over_the_cache(build):
    def copied_shapes(**flags):
        build(DECODER, **flags)
        kernels = gamut.inspect("model.gamut")["kernels"]
        return [one["shape"] for one in kernels if one["summary"] == "copy" and "past" in one["shape"]]

    assert copied_shapes(dims=CACHE["dims"])
    assert not copied_shapes(**CACHE)
    assert [one["capacity"] for one in gamut.inspect("model.gamut")["functions"][0]["state"]] == [60, 60]


def test_a_failed_call_leaves_the_state_as_it_was(build):
    session, expected = build(DECODER, **CACHE), stateless_decoder(2)
    with pytest.raises(gamut.Error, match="out of range"):
        session.run({"ids": ids(3, 2) * 0 + 45})  # after the cache was written
    follow(session, expected, 2, [20])
    for feed, message in [
        ({"ids": ids(2, 3) * 0 + 45}, "out of range"),
        ({"ids": ids(1, 1)}, "'batch' is 2 in the state 'past_key', but 1 on axis 0 of input 'ids'.*reset"),
        ({"ids": ids(2, 21)}, "'seq'"),
        ({"ids": ids(2, 1), "past_key": rand(2, 2, 20, 8)}, "keeps 'past_key' as state"),
    ]:
        with pytest.raises(gamut.Error, match=message):
            session.run(feed)
    for sizes, message in [
        ({"past": 21}, "'past' is 20, so it cannot be truncated to 21"),
        ({"past": -1}, "truncated to -1"),
        ({"past": 1.5}, "whole number"),
        ({"past": 3, "seq": 1}, "no dim 'seq'; its dims are: batch, past"),
        ({}, "as in past=10"),
    ]:
        with pytest.raises(gamut.Error, match=message):
            session.truncate(**sizes)
    follow(session, expected, 2, [20, 20])
    with pytest.raises(gamut.Error, match="the state is full: 'past' has reached 60"):
        session.run({"ids": ids(2, 1)})
    session.truncate(past=40)
    expected.state = {name: array[:, :, :40] for name, array in expected.state.items()}
    follow(session, expected, 2, [1])


def test_recurrent_state_starts_as_zeros_and_changes_only_on_success(build):
    session = build(RECURRENT, state=["h=h_next", "steps=steps_next"])
    for batch in 3, 2:
        pairs = {"h": "h_next", "steps": "steps_next"}
        expected = Stateless(RECURRENT, pairs, h=np.zeros((batch, 4), np.float32), steps=np.array(0))
        for step in range(5):
            x, before = rand(batch, 4) + step, session.copy()
            outputs = expected.run({"x": x})
            assert_close(session.run({"x": x}), outputs)
        with pytest.raises(gamut.Error, match="out of range"):
            session.run({"x": x})
        with pytest.raises(gamut.Error, match="'steps' has no axis 'rows'"):
            session.truncate(rows=1)
        assert_close(before.run({"x": x}), outputs)
        session.reset()


@pytest.mark.parametrize(
    "update",
    [
        "all = Concat<axis=0>(s, x)  t = Slice(all, minus_three, end, zero)",
        "t = Concat<axis=0>(x, s)",
        "kept = Less(half, x)  some = Compress(x, kept)  t = Concat<axis=0>(s, some)",
        "negative = Neg(x)  t = Concat<axis=0>(s, x, negative)",
        "t = Identity(x)",
    ],
)
def test_any_update_is_kept(build, update):
    model = make_model(
        f"(float[n] x, float[m] s) => (float[?] y, float[?] t) {{ {update}  y = Concat<axis=0>(t, s) }}",
        minus_three=[-3],
        end=[2**31],
        zero=[0],
        half=0.5,
    )
    session = build(model, state="s=t", dims={"n": "1:2000", "m": "0:9000"})
    expected = Stateless(model, {"s": "t"}, s=np.zeros(0, np.float32))
    for size in 2, 1, 2000, 7:
        assert_close(session.run({"x": rand(size)}), expected.run({"x": rand(size)}))


def test_calls_with_state_queue_even_across_a_fork(build):
    model = make_model("(float[n] x, float[n] s) => (float[n] y, float[n] t) { t = Add(s, x)  y = Identity(t) }")
    session, ones = build(model, state="s=t"), {"x": np.ones(300_000, np.float32)}
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: session.run(ones)["y"], range(100))
        assert sorted((total.min(), total.max()) for total in totals) == [(i, i) for i in range(1, 101)]

    def keep_calling():
        while not done.is_set():
            session.run(ones)

    done = threading.Event()
    caller = threading.Thread(target=keep_calling)
    caller.start()
    children = [
        multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(np.ptp(session.run(ones)["y"]))))
        for _ in range(5)
    ]
    for child in children:
        child.start()
        child.join(30)
    done.set()
    caller.join()
    assert [child.exitcode for child in children] == [0] * 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"state": "cache_*=present_*"}, "matches no input; the inputs are: past_key, ids, past_value"),
        ({"state": "past_*=new_*"}, "no output 'new_key'"),
        ({"state": "past_key"}, "write INPUTS=OUTPUTS"),
        ({"state": ["past_*=present_*", "past_key=y"]}, "'past_key' is state already"),
        ({"state": "ids=y"}, "cannot be kept as input 'ids'"),
        ({"state": "past_*=present_*", "dims": {"past": "1:9"}}, "starts empty, but past must be 1 to 9"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(build, flags, message):
    with pytest.raises(gamut.Error, match=message):
        build(DECODER, **flags)


def test_every_command_takes_state(cli):
    onnx.save(DECODER, "model.onnx")
    assert "--state 'past_*=present_*'" in cli("inspect model.onnx")
    flags = "model.onnx --dim batch=1:3 --dim seq=1:20 --dim past=0:40 --state 'past_*=present_*'"
    assert "appended in place, with room for 60" in cli(f"inspect {flags}")
    assert "every kernel and the outputs agree" in cli(f"check {flags}")
    cli(f"tune {flags} --log log.db --trials 8 -o model.gamut")
    assert "f32[2, 2, 3, 8]" in cli("run model.gamut --at batch=2,seq=3,past=40")
    np.save("ids.npy", ids(1, 5))
    assert "f32[1, 2, 5, 8]" in cli("run model.gamut --input ids=ids.npy")
    [result] = json.loads(cli("bench model.gamut --at past=40,seq=1,batch=1 --kernels --time 10ms --json"))["results"]
    assert result["shape"] == {"batch": 1, "past": 40, "seq": 1}
    [result] = json.loads(cli("bench model.gamut --callers 3 --time 50ms --json"))["results"]
    assert result["calls"] >= 3
    assert 0 < result["p50_ms"] <= result["p99_ms"]
