import re

import pytest
from hlo.modules import SAMPLES, V, form, module


def test_the_core_count_does_not_show():
    one, many = SAMPLES["tensorflow_2_19_one_core"], SAMPLES["tensorflow_2_19_many_cores"]
    assert "%parallel_" in many
    assert "%parallel_" not in one
    assert form(one) == form(many)


def test_partitions_do_not_show():
    text = SAMPLES["tensorflow_2_22_optimized"]
    other, count = re.subn(r'(partitions":\[)"\d+"', r'\1"64","2"', text)
    assert count
    assert form(other) == form(text)


def test_a_call_that_the_model_makes_stays():
    callee = f"parallel_f {{\np = {V} parameter(0)\nROOT r = {V} negate(p)\n}}"
    assert " call(" in form(module(f"r = {V} call(x), to_apply=parallel_f", before=callee))


@pytest.mark.parametrize(
    ("pattern", "replacement", "shows"),
    [
        (r'"num_warps":"\d+"', '"num_warps":"99"', False),
        (r'"sizes":\["\d+"', '"sizes":["99"', False),
        (r'"unroll_factor":0', '"unroll_factor":4', False),
        (r'("cudnn_conv_backend_config":\{)', r'\1"algorithm":{"algo_id":"28"},', False),
        (r"u8\[\d+\]\{0\}\) custom-call", "u8[4096]{0}) custom-call", False),
        (r'fingerprint_before_lhs="\w+"', 'fingerprint_before_lhs="1f"', False),
        (r'"activation_mode":"kNone"', '"activation_mode":"kRelu"', True),
        (r'"conv_result_scale":1', '"conv_result_scale":2', True),
        (r'"kind":"__triton"', '"kind":"__cudnn$fusion"', True),
        (r'"known_trip_count":\{"n":"5"', '"known_trip_count":{"n":"6"', True),
    ],
)
def test_gpu_autotuning_is_hidden_and_meaning_is_not(pattern, replacement, shows):
    other, count = re.subn(pattern, replacement, SAMPLES["gpu"])
    assert count
    assert (form(other) != form(SAMPLES["gpu"])) == shows


def test_only_a_librarys_workspace_and_algorithm_are_hidden():
    def call(target, size, algorithm=1, epilogue="DEFAULT"):
        config = f'"selected_algorithm":"{algorithm}","epilogue":"{epilogue}"'
        return form(
            module(
                f'c = ({V}, s8[{size}]{{0}}) custom-call(x, y), custom_call_target="{target}",'
                f' backend_config={{"gemm_backend_config":{{{config}}}}}',
                f"r = {V} get-tuple-element(c), index=0",
            )
        )

    assert call("__cublas$gemm", 64) == call("__cublas$gemm", 128, algorithm=7)
    assert call("__cublas$gemm", 64) != call("__cublas$gemm", 64, epilogue="BIAS")
    assert call("mine", 64) != call("mine", 128)
