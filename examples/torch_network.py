"""Train a neural network on the decisions that it leads to, in an ordinary PyTorch loop.

python examples/torch_network.py [--epochs 20]
"""

import argparse

import torch

import pyomo_spo as spo
from pyomo_spo.torch import SPOLoss

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=20)
    m, data = spo.library.grid_shortest_path(5), spo.library.grid_data(1000, size=5, degree=8, noise=0.25)
    problem = spo.Problem(m, cost=m.cost)
    features, costs, test_features = (torch.tensor(table, dtype=torch.float32) for table in data[:3])
    batches = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(features, costs), batch_size=32, shuffle=True)

    for name, loss in {"squared error": torch.nn.MSELoss(), "SPO+": SPOLoss(problem)}.items():
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(5, 16), torch.nn.ReLU(), torch.nn.Linear(16, len(problem.costs)))
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
        for _ in range(parser.parse_args().epochs):
            for inputs, observed in batches:
                optimiser.zero_grad()
                loss(network(inputs), observed).backward()
                optimiser.step()
        predicted = network(test_features).detach().numpy()
        print(f"{name:<14} test regret {problem.normalized_regret(predicted, data.test_observed):.2%}")
