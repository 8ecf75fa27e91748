import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orbitwise._core.randomness import uniforms
from orbitwise._samples.sampling import balanced_sample


def keys(count):
    return np.arange(count, dtype=np.uint64) * np.uint64(977)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 60), st.integers(0, 9))
def test_classes_are_as_equal_as_their_sizes_allow(class_sizes, count, seed):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    rows = balanced_sample(keys(len(labels)), labels, count, seed)
    taken = np.bincount(labels[rows], minlength=len(class_sizes))
    assert len(set(rows)) == min(count, len(labels))
    assert all(
        n == size or n >= taken.max() - 1 for n, size in zip(taken, class_sizes, strict=True)
    )


def test_samples_nest_follow_the_seed_and_ignore_row_order():
    labels, shuffle = np.arange(300) % 3, np.random.default_rng(0).permutation(300)
    sample = set(balanced_sample(keys(300), labels, 50, 0))
    assert sample < set(balanced_sample(keys(300), labels, 90, 0))
    assert sample != set(balanced_sample(keys(300), labels, 50, 1))
    assert sample == set(shuffle[balanced_sample(keys(300)[shuffle], labels[shuffle], 50, 0)])


def test_copies_do_not_enter_as_one_lump():
    half_copies = np.concatenate([np.zeros(500, np.uint64), keys(501)[1:]])
    assert 30 < (balanced_sample(half_copies, None, 100, 0) < 500).sum() < 70


def test_uniforms_are_uniform_and_streams_are_unrelated():
    numbers = np.hstack([uniforms(keys(4000), s, v, 2) for s in (0, 1) for v in (0, 1)])
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(numbers.T) - np.eye(8)).max() < 0.06
