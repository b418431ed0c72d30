import pytest
import torch

from dgl_gsl.errors import TrainingError
from dgl_gsl.training import Validation, fit


class Scripted:
    """Gives a planned probability to the right class in each epoch, and keeps the epoch count."""

    def __init__(self, plan):
        self.plan, self.model = plan, torch.nn.Linear(1, 1)
        self.model.register_buffer("epoch", torch.tensor(0))

    def decayed_parameters(self):
        return [self.model.weight]

    def loss(self, optimizer):
        self.model.epoch += 1
        return self.model.weight.sum()

    def predict(self, final):
        right = self.plan[self.model.epoch - 1]
        return torch.tensor([[right, 1 - right]])


ONE_NODE = Validation(torch.tensor([0]), torch.tensor([0]), "accuracy")


def test_the_best_epoch_is_restored_and_log_loss_breaks_ties():
    result = fit(Scripted([0.2, 0.6, 0.9, 0.7, 0.1]), ONE_NODE, epochs=5, lr=0.1)
    assert (result.best.epoch, len(result.history)) == (3, 5)
    assert result.raw[0, 0] == pytest.approx(0.9)


def test_patience_stops_training():
    result = fit(Scripted([0.6, 0.9, 0.7, 0.7, 1.0]), ONE_NODE, epochs=5, lr=0.1, patience=2)
    assert (result.best.epoch, len(result.history)) == (2, 4)


def test_without_validation_the_last_epoch_is_kept():
    nothing = Validation(torch.empty(0), torch.empty(0), "accuracy")
    assert fit(Scripted([0.9, 0.5, 0.1]), nothing, epochs=3, lr=0.1, patience=1).best.epoch == 3


@pytest.mark.parametrize(("rivals_chance", "epochs"), [(0.9, 10), (0.1, 50)])
def test_a_model_that_trails_its_rival_is_dropped(rivals_chance, epochs):
    rival = fit(Scripted([rivals_chance] * 50), ONE_NODE, epochs=50, lr=0.1)
    assert (
        len(fit(Scripted([0.2] * 50), ONE_NODE, epochs=50, lr=0.1, rival=rival).history) == epochs
    )


def test_only_validated_epochs_can_use_up_the_patience():
    rising = Scripted([0.5 + k / 100 for k in range(30)])
    assert len(fit(rising, ONE_NODE, epochs=20, lr=0.1, patience=2, validate_every=5).history) == 20


def test_divergence_stops_with_a_message():
    with pytest.raises(TrainingError, match="epoch 2"):
        fit(Scripted([0.5, torch.nan]), ONE_NODE, epochs=2, lr=0.1)
