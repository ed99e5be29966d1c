"""Arithmetic on symbols agrees with the same arithmetic on numbers."""

import operator
import random

from xbackend.analysis.addresses.values import Spread, Value, bitwise, from_numbers, plus, scaled, symbol


def test_a_bitwise_result_that_keeps_its_symbol_is_right_for_any_value_of_it():
    draw, row, followed = random.Random(1), symbol("row", Spread.LOADED), 0
    for _ in range(500):
        factor, offset = draw.choice((1, 6, 8, 24, 32, -64)), draw.choice((0, 4, 64))
        low = [lane % draw.choice((2, 8, 32)) - draw.choice((0,) * 99 + (1,)) for lane in range(32)]
        function = draw.choice((operator.or_, operator.xor, operator.and_))
        found = bitwise("", function, [plus(scaled(row, factor), Value(offset)), from_numbers(low)])
        if found.terms == scaled(row, factor).terms:
            followed += 1
            start = factor * draw.randrange(-99, 99)
            assert [start + each for each in found.numbers()] == [function(start + offset, n) for n in low]
    assert followed > 10
