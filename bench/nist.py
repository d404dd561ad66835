"""The digits kept on NIST's certified least-squares problems, beside NumPy and scikit-learn."""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

import jaxreg


def by_jaxreg(X, y, fit_intercept):
    fit = jaxreg.ridge(X, y, 0, fit_intercept=fit_intercept)
    return fit.coef, fit.intercept


def by_numpy(X, y, fit_intercept):
    """`lstsq` on standardised columns, which is its best."""
    x_mean, y_mean = fit_intercept * X.mean(0), fit_intercept * y.mean()
    scale = np.linalg.norm(X - x_mean, axis=0)
    coef = np.linalg.lstsq((X - x_mean) / scale, y - y_mean)[0] / scale
    return coef, y_mean - x_mean @ coef


def by_scikit_learn(X, y, fit_intercept):
    fit = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    return fit.coef_, fit.intercept_


def digits(coef, intercept, certified):
    """Of the worst coefficient, counting the intercept as one."""
    errors = abs(coef / certified["coefficients"] - 1)
    if certified["has_intercept"]:
        errors = np.append(errors, abs(intercept / certified["intercept"] - 1))
    return float(-np.log10(errors.max().clip(1e-15, 1))) + 0


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.nist", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with nist_certified.json and nist_*.csv")
    folder = parser.parse_args().data
    print(f"{'':10}{'jaxreg':>8}{'NumPy':>8}{'scikit-learn':>14}")
    for name, certified in json.loads((folder / "nist_certified.json").read_text()).items():
        if name.startswith("nist_"):
            table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
            data = table[:, :-1], table[:, -1], certified["has_intercept"]
            kept = [digits(*f(*data), certified) for f in (by_jaxreg, by_numpy, by_scikit_learn)]
            print(f"{name[5:]:10}{kept[0]:8.1f}{kept[1]:8.1f}{kept[2]:14.1f}")


if __name__ == "__main__":
    main()
