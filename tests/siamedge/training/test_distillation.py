import copy

import pytest
import torch
from torch import nn

from siamedge.training.distillation import Distillation


class Twin(nn.Module):
    """Like a Siamese network, it runs its modules once for each branch."""

    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, templates, images):
        return self.head(self.stem(templates)) + self.head(self.stem(images))


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randn(16, 4), torch.randn(16, 4)


def test_only_the_named_modules_count_and_validation_leaves_no_trace(batch):
    teacher = Twin()
    student = copy.deepcopy(teacher)
    nn.init.zeros_(student.head.weight)
    distillation = Distillation(teacher, student, ["st*"])
    student.eval()(*batch[::-1])
    student.train()(*batch)
    assert distillation.loss(*batch) == 0


def test_the_student_comes_to_imitate_a_teacher_that_does_not_learn(batch):
    teacher, student, losses = Twin(), Twin(), []
    distillation, optimizer = (
        Distillation(teacher, student, ["stem"]),
        torch.optim.Rprop(student.parameters()),
    )
    for _ in range(60):
        optimizer.zero_grad()
        student(*batch)
        losses.append(distillation.loss(*batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.01 * losses[0]
    assert all(weights.grad is None for weights in (*teacher.parameters(), *student.head.parameters()))


def test_patterns_that_match_nothing_are_refused():
    with pytest.raises(ValueError, match=r"neck.*match no module"):
        Distillation(Twin(), Twin(), ["neck"])
