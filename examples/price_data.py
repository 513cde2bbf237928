"""Pack the published day-ahead prices and forecasts of epftoolbox into the file that the examples read.

git clone https://github.com/jeslago/epftoolbox
python examples/price_data.py epftoolbox/forecasts epf_five_markets.npz

The data is by Lago, Marcjasz, De Schutter and Weron (2021).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

MARKETS = ("BE", "DE", "FR", "NP", "PJM")


def by_day(table):
    """(columns, days, 24) in cents, from a row for each hour."""
    return np.rint(100 * table.to_numpy().T).astype(int).reshape(table.shape[1], -1, 24)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("path")
    options = parser.parse_args()
    files = (options.folder / f"Forecasts_{market}_DNN_LEAR_ensembles.csv" for market in MARKETS)
    tables = [pd.read_csv(file, index_col=0, parse_dates=True) for file in files]
    models = list(tables[0].columns.drop("Real price"))
    np.savez_compressed(
        options.path,
        markets=MARKETS,
        models=models,
        dates=[list(table.index[::24].strftime("%Y-%m-%d")) for table in tables],
        price_cents=[by_day(table[["Real price"]])[0] for table in tables],
        forecast_cents=[by_day(table[models]) for table in tables],
    )
