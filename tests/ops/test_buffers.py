import pytest
import torch

from dgl_gsl._cpu import buffers
from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl.ops.dropout import dropout_linear

MILLION = 1 << 20


@pytest.fixture(autouse=True)
def blocks(monkeypatch):
    monkeypatch.setattr(buffers, "_blocks", buffers._Blocks())
    return buffers._blocks


def test_a_block_is_used_again_only_when_its_last_view_is_gone():
    first = output_buffer((2 * MILLION,), torch.float32).fill_(1)
    buffers.expect_reuse()
    address, view = first.data_ptr(), first[5:].numpy()
    del first
    second = output_buffer((2 * MILLION,), torch.float32).fill_(2)
    assert second.data_ptr() != address
    assert (view == 1).all()
    del view
    assert output_buffer((MILLION,), torch.float64).data_ptr() == address


def test_waiting_blocks_stay_near_the_most_that_was_in_use(blocks):
    for size in (2, 4, 8, 16, 32):
        output_buffer((size * MILLION,), torch.float32)
        buffers.expect_reuse()
    assert 0 < sum(map(len, blocks.waiting.values())) <= 1.22 * 4 * 32 * MILLION


def test_waiting_blocks_are_let_go_after_a_pause(blocks, monkeypatch):
    monkeypatch.setattr(buffers, "_SECONDS_TO_WAIT", 0.05)
    late = output_buffer((2 * MILLION,), torch.float32)
    buffers.expect_reuse()
    output_buffer((2 * MILLION,), torch.float32)
    blocks._sweeper.join()
    del late
    assert not blocks.waiting


def test_blocks_wait_only_once_a_backward_pass_has_run(blocks):
    x, weight = torch.ones(MILLION, 2), torch.ones(2, 2, requires_grad=True)
    dropout_linear(x, weight, 0)
    assert not blocks.waiting
    dropout_linear(x, weight, 0).sum().backward()
    dropout_linear(x, weight, 0)
    assert blocks.waiting
