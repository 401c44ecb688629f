"""What `knn` keeps. A bundle may hold no patient's row, so each neighbour is the mean of several similar patients."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from smartai.errors import InputError
from smartai.schema import Array, Floats

PATIENTS_IN_A_PROTOTYPE = 5
_DIMENSIONS = 32


def _similar_groups(points: Floats, rows: Array) -> Iterator[Array]:
    """Halve the rows along their widest dimension, as a k-d tree does, for as long as both halves stay large enough."""
    if len(rows) < 2 * PATIENTS_IN_A_PROTOTYPE:
        yield rows
        return
    widest = points[rows].var(axis=0).argmax()
    in_order = rows[np.argsort(points[rows, widest], kind="stable")]
    for half in np.array_split(in_order, 2):
        yield from _similar_groups(points, half)


def _unit_sums(matrix: sparse.csr_matrix, group: Array) -> sparse.csr_matrix:
    """Each group's rows added up, and scaled to a length of 1."""
    from sklearn.preprocessing import normalize

    membership = sparse.csr_matrix((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
    return normalize(membership @ matrix)


def _prototypes_of_a_class(matrix: sparse.csr_matrix, patients: Array, seed: int) -> sparse.csr_matrix:
    from sklearn.decomposition import TruncatedSVD

    patient, distinct = pd.factorize(patients)
    if len(distinct) < PATIENTS_IN_A_PROTOTYPE:
        raise InputError(f"knn needs {PATIENTS_IN_A_PROTOTYPE} training patients with each label, and without it.")
    by_patient = _unit_sums(matrix, patient)
    with np.errstate(invalid="ignore", divide="ignore"):
        points = TruncatedSVD(min(_DIMENSIONS, *by_patient.shape), random_state=seed).fit_transform(by_patient)
    group = np.zeros(len(points), int)
    for number, members in enumerate(_similar_groups(points, np.arange(len(points)))):
        group[members] = number
    return _unit_sums(by_patient, group)


def prototypes(matrix: sparse.csr_matrix, truth: Array, patients: Array, seed: int) -> dict[str, Array]:
    """The parts of a sparse matrix of prototypes, and in `cases` a 1 for each that is made of cases."""
    of_non_cases = _prototypes_of_a_class(matrix[truth == 0], patients[truth == 0], seed)
    of_cases = _prototypes_of_a_class(matrix[truth == 1], patients[truth == 1], seed)
    both = sparse.vstack([of_non_cases, of_cases], "csr")
    cases = np.repeat([0.0, 1.0], [of_non_cases.shape[0], of_cases.shape[0]])
    return {"data": both.data, "indices": both.indices, "indptr": both.indptr, "cases": cases}
