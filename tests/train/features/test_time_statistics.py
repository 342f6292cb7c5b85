"""In a time series, a row's statistics come only from earlier blocks of rows."""

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

from treelearn._data.sampling.folds import read_cv
from treelearn._data.sampling.splitting import UserSplits
from treelearn._data.training import read_training_data
from treelearn._train.features.combinations import list_parts
from treelearn._train.features.ordered_statistics import learn_statistics


def learn(codes, y):
    X = codes[:, None]
    data = read_training_data(X, y, None, categorical_features="all", is_classifier=False)
    data = read_cv(data, UserSplits(TimeSeriesSplit(), X, y), 0)
    features = learn_statistics(data, [list_parts(data, [0])], 0)
    return features.columns, features.definitions[0].transform(data.table)


def test_a_category_is_new_throughout_the_block_in_which_it_first_occurs():
    codes = np.arange(600) // 25
    (means, counts), (final_means, _) = learn(codes, codes * 1.0)
    assert_array_equal(np.c_[means, counts][100:], [[0, 1]] * 500)
    assert np.ptp(final_means) > 0


def test_counts_do_not_rise_with_time_and_means_approach_those_of_new_rows():
    codes = np.tile([0, 0, 0, 0, 1], 120)
    (means, counts), (final_means, final_counts) = learn(codes, codes + np.arange(600) % 2 * 4.0)
    assert_array_equal(counts[100:], final_counts[100:])
    assert_array_equal(means[500:], final_means[500:])
