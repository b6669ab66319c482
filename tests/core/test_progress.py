from nodegen._core.progress import part_of


def test_a_part_of_a_part_reports_its_place_in_the_whole():
    shares = []
    third_quarter = part_of(part_of(shares.append, 0.5, 1), 0, 0.5)
    for share in (0, 0.5, 1):
        third_quarter(share)
    assert shares == [0.5, 0.625, 0.75]
