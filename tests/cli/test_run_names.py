"""Files and keys that are named after parameters."""

import numpy as np
import pytest
import safetensors.numpy
from commands import FIXTURES, assert_gives_expected, export, inputs_of, refusal, run, save_folder

ARRAYS = inputs_of("branches")
NAMES = ["x", "params['w']", "params['layers'][0]['b']", "state.step_count"]


def program_with(names, tmp_path):
    return export("branches", tmp_path / "program.xlagpu", input_names=names)


def folder_with(keys, tmp_path):
    return save_folder(tmp_path / "in", dict(zip(keys, [*ARRAYS, ARRAYS[0]], strict=False)))


def assert_accepted(names, keys, tmp_path):
    program = program_with(names, tmp_path)
    return assert_gives_expected("branches", folder_with(keys, tmp_path), tmp_path, program=program)


@pytest.mark.parametrize("form", ["folder", "npz", "safetensors"])
@pytest.mark.parametrize(
    "keys",
    [
        NAMES,
        ["x", 'params["w"]', "params[layers][0][b]", "state['step_count']"],
        ["x", "params.w", "params.layers.0.b", "state.step_count"],
        ["x", "params/w", "params/layers/0/b", "state/step_count"],
        ["x", "params_w", "params_layers_0_b", "state_step_count"],
        ["x", "w", "layers.0.b", "step_count"],
        ["0", "w", "layers/0/b", "arr_3"],
    ],
    ids=lambda keys: keys[2],
)
def test_spellings(keys, form, tmp_path):
    arrays = dict(zip(keys, ARRAYS, strict=True))
    path = tmp_path / f"in.{form}"
    if form == "folder":
        save_folder(path, arrays)
    elif form == "npz":
        np.savez(path, **arrays)
    else:
        safetensors.numpy.save_file(arrays, path)
    done = assert_gives_expected("branches", path, tmp_path, program=program_with(NAMES, tmp_path))
    assert done.stderr == ""


def test_names_from_a_plain_executable(tmp_path):
    keys = ["params.b1", "params.b2", "params.w1", "params.w2", "x"]
    folder = save_folder(tmp_path, dict(zip(keys, inputs_of("mlp"), strict=True)))
    assert "matches" in run("mlp", folder, "--expect", FIXTURES / "mlp/expected").stdout


def test_the_closest_spelling_wins(tmp_path):
    names = ["p['a_b']", "p['a']['b']", "p_a_b", "q['p_a_b']"]
    assert_accepted(names, ["p.a_b", "p.a.b", "p_a_b", "q.p_a_b"], tmp_path)


def test_empty_and_repeated_names_go_by_number(tmp_path):
    assert_accepted(["", "x", "x", "größe"], ["0", "1", "2", "größe"], tmp_path)


@pytest.mark.parametrize("extra", ["unused", "w"])
def test_extra_array_is_ignored_aloud(extra, tmp_path):
    message = assert_accepted(NAMES, [*NAMES, extra], tmp_path).stderr
    assert "ignoring names" in message
    assert message.endswith(f": {extra}\n")


@pytest.mark.parametrize(
    ("names", "key"),
    [
        (["x", "x"], "x"),
        (["p['a_b']", "p['a']['b']"], "p_a_b"),
        (["mean['w']", "variance['w']"], "w"),
    ],
)
def test_ambiguous_key(names, key, tmp_path):
    program = program_with([*names, "y", "z"], tmp_path)
    message = refusal(program, folder_with([key, "1", "2", "3"], tmp_path))
    assert f"{key}.npy could be input 0 ({names[0]}) or input 1 ({names[1]})" in message


@pytest.mark.parametrize("second", ["x", "00", "arr_0"])
def test_two_files_for_one_input(second, tmp_path):
    message = refusal(program_with(NAMES, tmp_path), folder_with([0, 1, 2, 3, second], tmp_path))
    assert "/0.npy" in message
    assert f"/{second}.npy" in message
    assert "stand for input 0 (x)" in message


def test_expected_outputs_by_name(tmp_path):
    program = export("while_loop", tmp_path / "p", output_names=["result['x']", "result['trips']"])
    arrays = [np.load(FIXTURES / f"while_loop/expected/{i}.npy") for i in range(2)]
    np.savez(tmp_path / "e.npz", trips=arrays[1], x=arrays[0])
    done = run(program, FIXTURES / "while_loop/inputs", "--expect", tmp_path / "e.npz")
    assert "output 1 (result['trips']) matches exactly" in done.stdout


def test_control_characters_stay_text(tmp_path):
    program = program_with(["\x1b[2J%s\n", "b", "c", "d"], tmp_path)
    message = refusal(program, folder_with(["\x9b\x07\udcff"], tmp_path))
    assert message[:-1].isprintable()
    assert "%s" in message
    assert r"\xc2\x9b\x07\xff" in message
