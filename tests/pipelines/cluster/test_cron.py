import pytest
from kfp_stand_in import cron_times

from shardline.core.errors import InputError
from shardline.pipelines.cluster.cron import SECONDS, checked_cron

EVERY_DAY = set(range(7))


@pytest.mark.parametrize(
    ("typed", "meaning"),
    [
        ("30 3 * * *", {"second": {0}, "minute": {30}, "hour": {3}, "weekday": EVERY_DAY}),
        (" */20\t9-17/4  1,15 JAN-mar ? ", {"minute": {0, 20, 40}, "hour": {9, 13, 17}, "month": {1, 2, 3}}),
        ("0 0 * * 7", {"weekday": {0}}),
        ("0 0 * * 0-7", {"weekday": EVERY_DAY}),
        ("0 0 * * tue,Fri-Sun", {"weekday": {2, 5, 6, 0}}),
        ("0 0 * * 2-7/2", {"weekday": {2, 4, 6}}),
        ("0 0 * * 1/2", {"weekday": {1, 3, 5}}),
        ("0 0 * jul sun-sun", {"month": {7}, "weekday": {0}}),
        ("0 0 29 2 *", {"day": {29}, "month": {2}}),
        ("0 0 31 2 mon", {"weekday": {1}}),  # either day will do
        ("@weekly", {"minute": {0}, "hour": {0}, "weekday": {0}}),
        ("@Monthly", {"hour": {0}, "day": {1}, "month": set(range(1, 13))}),
    ],
)
def test_kfp_reads_it_as_cron_does(typed, meaning):
    times = cron_times(SECONDS + checked_cron(typed))
    assert {field: times[field] for field in meaning} == meaning


def test_a_star_stays_a_star():
    # With a list of all weekdays in its place, this would run every day.
    assert checked_cron("0 0 1 * *") == "0 0 1 * *"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "five fields, not 0"),
        ("0 0 3 * * *", "five fields, not 6.*no seconds"),
        ("60 * * * *", "there is no such minute.*0-59"),
        ("0 24 * * *", "no such hour"),
        ("0 0 0 * *", "no such day-of-month"),
        ("0 0 L * *", "neither L nor #"),
        ("0 0 * mon *", "no such month.*1-12 or jan-dec"),
        ("0 0 * * 8", "no such day-of-week"),
        ("0 0 * * 1#2", "neither L nor #"),
        ("1,,2 0 * * *", "no such minute"),
        ("٣ 0 * * *", "no such minute"),
        ("\x1b[2J 0 * * *", r"'\\x1b\[2J "),
        ("0 22-2 * * *", "no such hour.*rising range"),
        ("*/0 * * * *", "no such minute"),
        ("*/90 * * * *", "a step from 1 to 60"),
        ("0 0 30,31 feb *", "no such day-of-month.*as the month has them"),
        ("CRON_TZ=Asia/Tokyo 0 3 * * *", "one time zone"),
        ("@every 2h", "no such shorthand.*@hourly"),
    ],
)
def test_a_faulty_one_is_refused(typed, message):
    with pytest.raises(InputError, match=f"^--cron .*{message}"):
        checked_cron(typed)
