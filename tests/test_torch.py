"""The PyTorch module gives the losses and the gradients of ``Problem.loss``."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import two_stage

import pyomo_spo as spo

torch = pytest.importorskip("torch")

from pyomo_spo.torch import SPOLoss  # noqa: E402


def problem_of(name):
    if name == "restaurant":
        m = spo.library.stockroom(["fish", "lamb"])
        return spo.Problem(m, uncertain=m.demand, commit=[m.order, m.delivered])
    if name == "battery":
        m = spo.library.battery(slots=6)
        return spo.Problem(m, cost=m.price)
    m = spo.library.grid_shortest_path(3)
    return spo.Problem(m, cost=m.cost, route=name)


def tables(problem, count=8, seed=0):
    return np.random.default_rng(seed).uniform(1, 20, (2, count, len(problem.costs)))


@pytest.mark.parametrize("kind", [None, "smooth", "perturbed"])
@pytest.mark.parametrize("name", ["table", "diagram", "oracle", "battery", "restaurant"])
def test_losses_and_gradients_are_those_of_the_problem_in_every_epoch(name, kind):
    problem = problem_of(name)
    loss, observed = SPOLoss(problem, kind=kind, reduction="none"), tables(problem)[1]
    for epoch, rows in enumerate(([0, 1, 2], [5, 1, 1, 7], list(range(8)))):
        predicted = torch.tensor(tables(problem, len(rows), epoch + 1)[0], requires_grad=True)
        losses, outer = loss(predicted, torch.tensor(observed[rows])), np.arange(1.0, len(rows) + 1)
        losses.backward(torch.tensor(outer))
        wanted = problem.loss(predicted.detach().numpy(), observed[rows], kind=kind)
        assert losses.detach().numpy() == pytest.approx(wanted[0])
        assert predicted.grad.numpy() == pytest.approx(outer[:, None] * wanted[1])


def test_the_gradient_is_the_slope_of_the_loss():
    problem = problem_of("battery")
    predicted, observed = map(torch.tensor, tables(problem))
    assert torch.autograd.gradcheck(lambda x: 3 * SPOLoss(problem)(x, observed), predicted.requires_grad_())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("reduction", "share"), [("mean", 1 / 8), ("sum", 1)])
def test_types_and_reductions(dtype, reduction, share):
    problem = problem_of("table")
    predicted, observed = (torch.tensor(table, dtype=dtype) for table in tables(problem))
    wanted = problem.loss(predicted.double().numpy(), observed.double().numpy())
    loss = SPOLoss(problem, reduction=reduction)(predicted.requires_grad_(), observed)
    loss.backward()
    assert (loss.dtype, loss.shape, predicted.grad.dtype) == (dtype, (), dtype)
    assert loss.item() == pytest.approx(share * wanted[0].sum(), rel=1e-2)
    assert predicted.grad.double().numpy() == pytest.approx(share * wanted[1])


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_one_sample_is_a_vector(reduction):
    problem = problem_of("table")
    predicted, observed = tables(problem)[:, 0]
    (
        loss := SPOLoss(problem, reduction=reduction)(x := torch.tensor(predicted, requires_grad=True), observed)
    ).backward()
    wanted = problem.loss(predicted, observed)
    assert loss.item() == pytest.approx(wanted[0]) and x.grad.numpy() == pytest.approx(wanted[1])


def test_given_values_may_be_tensors():
    m = spo.library.stockroom(["fish"])
    problem = spo.Problem(m, uncertain=m.demand, commit=[m.order, m.delivered], given=[m.stock])
    (predicted, observed), stock = tables(problem), np.arange(8.0)
    x = torch.tensor(predicted, requires_grad=True)
    SPOLoss(problem, reduction="sum")(x, torch.tensor(observed), given={"stock": torch.tensor(stock)}).backward()
    assert x.grad.numpy() == pytest.approx(problem.loss(predicted, observed, given={"stock": stock})[1])


def test_a_used_loss_is_copied_and_pickled():
    problem = problem_of("oracle")
    loss, pair = SPOLoss(problem), [*map(torch.tensor, tables(problem))]
    assert loss(*pair) == copy.deepcopy(loss)(*pair) == pickle.loads(pickle.dumps(loss))(*pair)


def test_bad_input_is_refused():
    problem = problem_of("table")
    predicted, observed = map(torch.tensor, tables(problem))
    for pair in ((predicted.int(), observed), (predicted[:, :5], observed), (predicted * np.nan, observed)):
        with pytest.raises(ValueError, match="predicted"):
            SPOLoss(problem)(*pair)
    with pytest.raises(ValueError, match="observed"):
        SPOLoss(problem)(predicted, observed * np.nan)
    with pytest.raises(ValueError, match="reduction"):
        SPOLoss(problem, reduction="average")


def test_no_other_module_imports_pytorch_or_lightgbm():
    code = "import sys, pyomo_spo as spo; spo.SPOBoostingRegressor; print({'torch', 'lightgbm'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


@pytest.mark.parametrize("shape", [(), (3,)])
def test_one_uncertain_number_needs_no_axis(shape):
    problem = two_stage.problem_of(two_stage.newsvendor([5.0], [2.0]))
    predicted = torch.full(shape, 30.0, requires_grad=True)
    SPOLoss(problem, reduction="sum", smoothing=0.05)(predicted, torch.full(shape, 10.0)).backward()
    assert predicted.grad.numpy() == pytest.approx(np.full(shape, 2.0))


def test_an_option_that_is_changed_later_counts():
    problem = two_stage.problem_of(two_stage.newsvendor())
    (predicted, observed), loss = np.random.default_rng(0).uniform(5, 20, (2, 6, 2)), SPOLoss(problem)
    for loss.kind, loss.smoothing in (("smooth", 0.1), ("smooth", 0.9), ("perturbed", 0.9)):
        expected = problem.loss(predicted, observed, kind=loss.kind, smoothing=loss.smoothing)[0].mean()
        assert loss(torch.tensor(predicted), torch.tensor(observed)).item() == pytest.approx(expected)


def test_a_message_names_the_row_of_the_batch_and_the_type_of_a_tensor():
    loss, rows = SPOLoss(two_stage.problem_of(two_stage.must_serve(slack=None))), torch.rand(50, 2).double() + 1
    loss(rows, rows)
    batch = torch.tensor([[1.0, 2.0], [2.0, 1.0], [20.0, 20.0]])
    with pytest.raises(spo.SPOError, match=r"sample 2\b"):
        loss(batch, batch)
    with pytest.raises(spo.SPOError, match=r"tensor of torch\.int64"):
        loss(batch.long(), batch)
