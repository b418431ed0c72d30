import torch

from dgl_gsl.features.inputs import input_features, similarity_features


def test_words_give_the_same_input_whether_or_not_their_rows_were_normalised():
    words = (torch.rand(200, 100) < 0.1).float()
    by_row_sum = words / words.sum(dim=1, keepdim=True).clamp(min=1)
    for prepare in (similarity_features, lambda x: input_features(x, None)):
        torch.testing.assert_close(prepare(by_row_sum), prepare(words))


def test_an_outsized_column_does_not_erase_the_others():
    words = (torch.rand(200, 100) < 0.1).float()
    words[:, 0] *= 1e6
    assert input_features(words, None)[words > 0].min() > 0.05


def test_words_keep_their_counts_around_a_typical_length_of_one():
    counts = torch.tensor([0, 1, 4, 4, 9, 100])
    words = (torch.arange(200) < counts[:, None]).float()
    lengths = input_features(words, None).norm(dim=1)
    torch.testing.assert_close(lengths, torch.tensor([0, 0.5, 1, 1, 1.5, 4]))
