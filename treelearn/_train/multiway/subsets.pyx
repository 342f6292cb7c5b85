"""C5.0's grouping of categories into subsets.

Starting from one subset per category, the pair whose merger loses least gain is merged, again and
again. The partition with the best ratio wins, after paying the bits that it takes to name it.
"""

cimport cython
from libc.math cimport INFINITY, M_LN2, exp2, fabs, lgamma, log1p, log2, pow
from libc.stdlib cimport free
from libc.string cimport memset

from treelearn._train.multiway.information cimport ROUNDING, apply_xlogx, reaches, sum_of, xlogx
from treelearn._train.multiway.split_candidates cimport BY_SUBSETS, NO_OFFER, ratio_of
from treelearn._runtime.memory cimport reserve

cdef enum:
    # The search is quadratic. More categories than this start pooled by their class shares.
    MAX_SUBSETS = 256
    # Past this many categories, a closed form gives the number of partitions to a hundredth of a bit.
    MAX_TABLED_CATEGORIES = 2048

# Class shares within this of each other are alike.
cdef double ALIKE = 1e-3
# A later pair must keep this much more gain than an earlier one.
cdef double GAIN_MARGIN = 1e-4


@cython.final
cdef class SubsetSearch:
    def __init__(self, Scorer scorer, Py_ssize_t max_categories):
        self.scorer, self.tally = scorer, scorer.tally
        self.max_width = min(max_categories, <Py_ssize_t>MAX_SUBSETS) + 1

    def __dealloc__(self):
        free(self.all_subsets.items)
        free(self.all_counts.items)
        free(self.all_losses.items)
        free(self.all_starts.items)
        free(self.log_ways.items)

    cdef int search(self, Offer* best) except -1 nogil:
        """Find the best partition of the column that the scorer has open."""
        best.kind = NO_OFFER
        if self.scorer.count_heavy() == 0:
            return 0
        best[0] = self.scorer.by_category()
        best.kind, best.n_branches = BY_SUBSETS, self.scorer.n_counted
        cdef double best_score = ratio_of(best)
        # A branch for missing values is one of the two that a test needs.
        cdef Py_ssize_t subset, fewest = 2 - (self.scorer.n_counted - self.tally.n_known)
        self.best_step, self.n_steps = -1, 0
        if self.tally.n_known <= fewest:
            return 0
        self.start()
        self.join_alike()
        if self.n_live < self.tally.n_known and self.n_live >= fewest and self.count_heavy() >= 2:
            self.consider(best, &best_score)
        if self.n_live <= fewest:
            return 0
        for subset in range(self.n_subsets):
            if self.subsets[subset].joined < 0:
                self.find_losses(subset, subset + 1)
        while self.n_live > fewest and self.join_cheapest():
            self.consider(best, &best_score)
        return 0

    cdef int start(self) except -1 nogil:
        cdef Py_ssize_t group, entry, subset, width = self.tally.n_labels
        cdef Py_ssize_t n = min(self.tally.n_known, <Py_ssize_t>MAX_SUBSETS)
        self.subsets = <Subset*>reserve(&self.all_subsets, n, sizeof(Subset))
        # The second half is room for the counts of mergers.
        self.counts = <double*>reserve(&self.all_counts, n * (2 * width + 1), sizeof(double))
        self.losses = <double*>reserve(&self.all_losses, n * n, sizeof(double))
        self.start_of_group = <int32_t*>reserve(
            &self.all_starts, self.tally.n_known, sizeof(int32_t)
        )
        memset(self.counts, 0, n * width * sizeof(double))
        for group in range(self.tally.n_known):
            subset = self.start_of_group[group] = self.choose_start(group)
            for entry in range(self.tally.first_entry[group], self.tally.first_entry[group + 1]):
                self.counts[subset * width + self.tally.entry_labels[entry]] += (
                    self.tally.entry_weights[entry]
                )
        self.n_subsets = self.n_live = n
        cdef double weight, spread
        for subset in range(n):
            weight = sum_of(self.counts + subset * width, width)
            spread = xlogx(weight)
            for entry in range(width):
                spread -= xlogx(self.counts[subset * width + entry])
            self.subsets[subset] = Subset(weight, spread, INFINITY, -1 if weight else subset, 0, -1)
            self.n_live -= weight == 0
        return 0

    cdef int32_t choose_start(self, Py_ssize_t group) noexcept nogil:
        """A category's own subset, or among very many, one for its main class and that one's share."""
        if self.tally.n_known <= MAX_SUBSETS:
            return group
        cdef Py_ssize_t entry, label = 0
        cdef Py_ssize_t n_grades = max(1, <Py_ssize_t>MAX_SUBSETS // self.tally.n_labels)
        cdef double share, top = 0
        for entry in range(self.tally.first_entry[group], self.tally.first_entry[group + 1]):
            share = self.tally.entry_weights[entry] / self.tally.group_weights[group]
            if share > top + ROUNDING or (
                share > top - ROUNDING and self.tally.entry_labels[entry] < label
            ):
                top, label = share, self.tally.entry_labels[entry]
        cdef Py_ssize_t grade = <Py_ssize_t>((top + ROUNDING) * (n_grades - 1))
        return min(label * n_grades + grade, <Py_ssize_t>MAX_SUBSETS - 1)

    cdef void join_alike(self) noexcept nogil:
        cdef Py_ssize_t first, second, label, width = self.tally.n_labels
        for first in range(self.n_subsets):
            if self.subsets[first].joined >= 0:
                continue
            for second in range(first + 1, self.n_subsets):
                if self.subsets[second].joined >= 0:
                    continue
                for label in range(width):
                    if ALIKE < fabs(
                        self.counts[first * width + label] / self.subsets[first].weight
                        - self.counts[second * width + label] / self.subsets[second].weight
                    ):
                        break
                else:
                    self.join(first, second)

    cdef void join(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t label, width = self.tally.n_labels
        cdef Subset* kept = self.subsets + first
        self.n_steps, self.n_live = self.n_steps + 1, self.n_live - 1
        self.subsets[second].joined, self.subsets[second].step = first, self.n_steps
        kept.weight += self.subsets[second].weight
        kept.spread = xlogx(kept.weight)
        for label in range(width):
            self.counts[first * width + label] += self.counts[second * width + label]
            kept.spread -= xlogx(self.counts[first * width + label])

    cdef void find_losses(self, Py_ssize_t subset, Py_ssize_t first) noexcept nogil:
        """The rise in spread from merging a subset with each of those from `first` on."""
        cdef Py_ssize_t other, label, low, high, width = self.tally.n_labels
        cdef Subset* subsets = self.subsets
        cdef double* first_term = self.counts + self.n_subsets * width
        cdef double* terms = first_term
        cdef double loss
        for other in range(first, self.n_subsets):
            if other != subset and subsets[other].joined < 0:
                terms[0] = subsets[subset].weight + subsets[other].weight
                for label in range(width):
                    terms[1 + label] = (
                        self.counts[subset * width + label] + self.counts[other * width + label]
                    )
                terms += width + 1
        apply_xlogx(first_term, terms - first_term)
        terms = first_term
        for other in range(first, self.n_subsets):
            if other != subset and subsets[other].joined < 0:
                loss = terms[0] - sum_of(terms + 1, width)
                loss -= subsets[subset].spread + subsets[other].spread
                low, high = min(subset, other), max(subset, other)
                self.losses[low * self.n_subsets + high] = loss
                subsets[low].least_loss = min(subsets[low].least_loss, loss)
                terms += width + 1

    cdef bint join_cheapest(self) noexcept nogil:
        """Merge a pair, if any may: the last two that are large enough to be branches may not."""
        cdef Py_ssize_t first, second, best_first = -1, best_second = -1
        cdef Subset* subsets = self.subsets
        cdef double loss, to_beat = INFINITY, margin = GAIN_MARGIN * self.tally.weight
        cdef bint guards_heavy = self.count_heavy() == 2
        for first in range(self.n_subsets):
            if subsets[first].joined >= 0 or (
                best_first >= 0 and subsets[first].least_loss >= to_beat
            ):
                continue
            subsets[first].least_loss = INFINITY
            for second in range(first + 1, self.n_subsets):
                if subsets[second].joined >= 0:
                    continue
                loss = self.losses[first * self.n_subsets + second]
                subsets[first].least_loss = min(subsets[first].least_loss, loss)
                if (best_first < 0 or loss < to_beat) and not (
                    guards_heavy and reaches(
                        min(subsets[first].weight, subsets[second].weight), self.scorer.min_branch
                    )
                ):
                    best_first, best_second, to_beat = first, second, loss - margin
        if best_first >= 0:
            self.join(best_first, best_second)
            self.find_losses(best_first, 0)
        return best_first >= 0

    cdef Py_ssize_t count_heavy(self) noexcept nogil:
        cdef Py_ssize_t subset
        cdef Py_ssize_t n = self.scorer.n_counted > self.tally.n_known and reaches(
            self.tally.missing_weight(), self.scorer.min_branch
        )
        for subset in range(self.n_subsets):
            if self.subsets[subset].joined < 0:
                n += reaches(self.subsets[subset].weight, self.scorer.min_branch)
        return n

    cdef int consider(self, Offer* best, double* best_score) except -1 nogil:
        """Keep the present partition if it scores no less than any finer one."""
        cdef Py_ssize_t subset
        cdef double spread = 0, terms = 0, bits = self.count_partition_bits(self.n_live)
        for subset in range(self.n_subsets):
            if self.subsets[subset].joined < 0:
                spread += self.subsets[subset].spread
                terms += xlogx(self.subsets[subset].weight)
        cdef Offer offer = self.scorer.make_offer(BY_SUBSETS, spread, terms)
        cdef double gain = offer.gain
        offer.gain = gain - bits / self.tally.weight
        if ratio_of(&offer) >= best_score[0] - ROUNDING:
            best_score[0], self.best_step = ratio_of(&offer), self.n_steps
            offer.gain = gain - bits / self.scorer.counted_weight
            offer.n_branches = self.n_live + self.scorer.n_counted - self.tally.n_known
            best[0] = offer
        return 0

    cdef double count_partition_bits(self, Py_ssize_t n_parts) except -1 nogil:
        """The logarithm of the number of ways to part the categories: a Stirling number."""
        cdef Py_ssize_t n, parts, n_categories = self.tally.n_known, width = self.max_width
        if n_categories > MAX_TABLED_CATEGORIES:
            return n_categories * log2(n_parts) + (
                n_parts * log1p(-pow(1 - 1.0 / n_parts, n_categories)) - lgamma(n_parts + 1)
            ) / M_LN2
        cdef double* ways = <double*>reserve(&self.log_ways, (n_categories + 1) * width, sizeof(double))
        cdef double alone, along
        for n in range(self.n_tabled + 1, n_categories + 1):
            # The last category is either a part alone, or goes along with one of the parts.
            for parts in range(1, min(n + 1, width)):
                ways[n * width + parts] = 0
                if 1 < parts < n:
                    alone = ways[(n - 1) * width + parts - 1]
                    along = ways[(n - 1) * width + parts] + log2(parts)
                    ways[n * width + parts] = max(alone, along) + log2(
                        1 + exp2(-fabs(alone - along))
                    )
            self.n_tabled = n
        return ways[n_categories * width + n_parts]

    cdef Py_ssize_t number_branches(self) noexcept nogil:
        """After a search, count the known branches of the best partition, for `branch_of`."""
        if self.best_step < 0:
            return self.tally.n_known
        cdef Py_ssize_t at, n = 0
        cdef Subset* subset
        for at in range(self.n_subsets):
            subset = self.subsets + at
            if subset.joined < 0 or subset.step > self.best_step:
                subset.branch = n
                n += 1
            else:
                subset.branch = self.subsets[subset.joined].branch
        return n

    cdef int32_t branch_of(self, Py_ssize_t group) noexcept nogil:
        return group if self.best_step < 0 else self.subsets[self.start_of_group[group]].branch
