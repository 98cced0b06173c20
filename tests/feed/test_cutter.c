/* The cutter on seeded streams, against the true origin of every frame. `test-cutter SEEDS [FIRST [PATTERN]]`
 * runs more. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "tests/feed/stream.h"

#undef fail
#include <cmocka.h>

static int first_seed = 0, seeds = 400;
static struct stream stream;
static struct outcome outcome;

static int draw(int count) {
    return stream_draw(&stream, count);
}

static void draw_stream(int seed) {
    static const double intervals_s[] = {0, 0, 1e-5, 1e-5, 0.003, 0.01, 0.01, 0.02, 0.8},
                        pauses_s[] = {0, 0, 2, 15};
    stream = (struct stream){.seed = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
    draw(2);
    stream.numbering = (enum numbering)draw(NUMBERING_COUNT);
    stream.projections = 60 + draw(MOST_PROJECTIONS - 59);
    stream.scans = 6;
    stream.lanes = draw(2) ? 1 : 2 + draw(MOST_LANES - 1);
    stream.flats = MOST_LANES + draw(8);
    stream.flats_once = draw(2);
    stream.has_labels = draw(2);
    stream.has_angles = draw(2);
    stream.interval_s = intervals_s[draw(COUNT_OF(intervals_s))];
    stream.pause_s = pauses_s[draw(COUNT_OF(pauses_s))];
    stream.window = draw(3) ? 1 : 2 + draw(7);
}

struct tally {
    int mixed, silently_mixed; /* pieces with frames of two scans; and with no warning of that */
    int shifted;               /* pieces whose frames are out of place, with no warning of that */
    int whole;                 /* pieces that are just a scan as it arrived */
    int doubted;
    unsigned spoiled; /* a bit for each scan that is in no such piece */
};

static int count_arrived(int scan) {
    int count = 0;
    for (const struct shot *shot = stream.shots; shot < stream.shots + stream.count; shot++)
        count += shot->scan == scan && shot->index >= 0 && !shot->is_lost;
    return count;
}

static struct tally feed_and_tally(void) {
    struct tally tally = {0};
    stream_feed(&stream, &outcome);
    for (int scan = 0; scan < stream.scans; scan++)
        tally.spoiled |= (unsigned)(count_arrived(scan) > 0) << scan;
    for (const struct piece *piece = outcome.pieces; piece < outcome.pieces + outcome.count; piece++) {
        int scan = 0, count = 0;
        bool mixes = false, is_shifted = false;
        for (int i = 0; i < stream.projections; i++) {
            const struct shot *shot = piece->shots[i];
            if (!shot)
                continue;
            scan = count++ == 0 ? shot->scan : scan;
            mixes |= shot->scan != scan;
            is_shifted |= shot->index != i;
        }
        const bool is_whole = !mixes && !is_shifted && count == count_arrived(scan);
        tally.mixed += mixes;
        tally.silently_mixed += mixes && !piece->may_mix && !piece->is_guessed;
        tally.shifted += is_shifted && !piece->is_guessed;
        tally.doubted += piece->may_mix || piece->is_cut || piece->is_guessed;
        tally.whole += is_whole;
        tally.spoiled &= ~((unsigned)is_whole << scan);
    }
    return tally;
}

static void print_stream(int seed) {
    printf("seed %d: numbering %d, %d projections, %d flats%s, %d lanes, labels %d, angles %d, %g s apart, "
           "pause %g s, "
           "window %d, restart %d, %d dropped; lost",
           seed, stream.numbering, stream.projections, stream.flats, stream.flats_once ? " once" : "",
           stream.lanes, stream.has_labels, stream.has_angles, stream.interval_s, stream.pause_s,
           stream.window, stream.restart_at, outcome.dropped);
    for (const struct shot *shot = stream.shots; shot < stream.shots + stream.count; shot++)
        if (shot->is_lost != (shot > stream.shots && shot[-1].is_lost))
            printf(shot->is_lost ? " %d.%d" : "-%d.%d", shot->scan, shot->index);
    for (const struct piece *piece = outcome.pieces; piece < outcome.pieces + outcome.count; piece++) {
        printf("\n  run %d%s%s%s:", (int)piece->run, piece->may_mix ? " may mix" : "",
               piece->is_cut ? " cut" : "", piece->is_guessed ? " guessed" : "");
        for (int i = 0; i < stream.projections; i++) {
            const struct shot *shot = piece->shots[i], *before = i > 0 ? piece->shots[i - 1] : NULL;
            if (shot && (!before || before->scan != shot->scan))
                printf(" [%d]=%d.%d", i, shot->scan, shot->index);
            if (before && !shot)
                printf("..%d", i);
        }
    }
    printf("\n");
}

static void for_each_seed(bool (*holds)(void)) {
    int failures = 0;
    for (int seed = first_seed; seed < first_seed + seeds; seed++) {
        draw_stream(seed);
        if (!holds() && failures++ < 3)
            print_stream(seed);
    }
    assert_int_equal(failures, 0);
}

#define SEEDED_TEST(name)                                                                                    \
    static bool name##_holds(void);                                                                          \
    static void name(void **state) {                                                                         \
        (void)state;                                                                                         \
        for_each_seed(name##_holds);                                                                         \
    }                                                                                                        \
    static bool name##_holds(void)

/* Whether each frame's header says where it is from. */
static bool is_identified(void) {
    const enum numbering numbering = stream.numbering;
    return numbering == RUNNING || numbering == SERIES || numbering == COUNTED ||
           (numbering == RESTARTING && stream.has_labels);
}

/* Of any length and place, from the second scan on. */
static void lose_a_stretch(void) {
    const int count = stream.projections, scan = 1 + draw(3), start = stream_find(&stream, scan, 0);
    const int first = draw(4) || stream.flats_once ? start + draw(count) : start - draw(stream.flats);
    const int lengths[] = {1 + draw(4), 1 + draw(count), start + count - first,
                           count + (stream.flats_once ? 0 : stream.flats), 1 + draw(2 * count)};
    stream_lose(&stream, first, first + lengths[draw(COUNT_OF(lengths))]);
}

static void draw_restart(void) {
    stream.restart_at = stream_find(&stream, 2, 0) + draw(2 * stream.projections);
    stream.restart_loses = draw(2) ? draw(4) : draw(2 * stream.projections);
}

SEEDED_TEST(a_stream_without_losses_gives_its_scans_and_no_warning) {
    stream_shoot(&stream);
    const struct tally tally = feed_and_tally();
    return tally.whole == stream.scans && outcome.count == stream.scans && tally.doubted == 0;
}

SEEDED_TEST(a_lost_head_or_tail_costs_no_other_frame) {
    stream_shoot(&stream);
    const int scan = 1 + draw(3), count = stream.projections, lost = 1 + draw(count - 2 * MAX_HELD);
    const int first = stream_find(&stream, scan, draw(2) ? 0 : count - lost);
    stream_lose(&stream, first, first + lost);
    const struct tally tally = feed_and_tally();
    return tally.spoiled == 0 && outcome.count == stream.scans;
}

SEEDED_TEST(scattered_losses_cut_no_scan) {
    stream_shoot(&stream);
    for (int i = stream_find(&stream, 0, MAX_HELD); i < stream.count; i++)
        stream.shots[i].is_lost = stream.shots[i].index >= 0 && draw(100) == 0;
    const struct tally tally = feed_and_tally();
    return tally.spoiled == 0 && outcome.count == stream.scans;
}

SEEDED_TEST(identified_frames_find_their_scans_through_any_loss_and_restart) {
    while (!is_identified())
        stream.numbering = (enum numbering)draw(NUMBERING_COUNT);
    stream.interval_s =
        fmin(stream.interval_s, 0.003); /* a longer loss would be a pause that ends the scan */
    stream_shoot(&stream);
    for (int losses = 1 + draw(4); losses > 0; losses--)
        lose_a_stretch();
    if (draw(2))
        draw_restart();
    const struct tally tally = feed_and_tally();
    return tally.spoiled == 0 && tally.mixed == 0 && outcome.count == tally.whole;
}

/* Whether the frames on either side of the loss follow each other so closely that nothing shows it. */
static bool is_hidden_loss(void) {
    int first = 0, end = stream.count;
    while (!stream.shots[first].is_lost && first < stream.count - 1)
        first++;
    while (end > 0 && !stream.shots[end - 1].is_lost)
        end--;
    const bool restarts = stream.numbering == RESTARTING || stream.numbering == OWN_COUNTER;
    return restarts && !stream.has_labels && end < stream.count &&
           abs(stream.shots[end].index - stream.shots[first].index) <= 2 * stream.lanes + 3 * stream.window &&
           stream.interval_s * stream.projections < 0.6 && stream.pause_s == 0;
}

SEEDED_TEST(no_loss_mixes_or_shifts_a_scan_without_a_warning) {
    stream_shoot(&stream);
    if (draw(3))
        lose_a_stretch();
    else
        draw_restart();
    const struct tally tally = feed_and_tally();
    return is_hidden_loss() || (tally.silently_mixed == 0 && tally.shifted == 0);
}

SEEDED_TEST(a_loss_does_not_reach_the_scans_after_it) {
    stream.scans = 8;
    stream_shoot(&stream);
    lose_a_stretch();
    int last = stream.count - 1;
    while (!stream.shots[last].is_lost)
        last--;
    const struct tally tally = feed_and_tally();
    /* Several endpoints whose frames nothing identifies can fall out of step for good, which is warned of. */
    const bool may_drift =
        stream.lanes > 1 && stream.numbering != SHARED && !stream.has_labels && !is_identified();
    return tally.spoiled >> (stream.shots[last].scan + 2) == 0 || (may_drift && tally.silently_mixed == 0);
}

SEEDED_TEST(a_feed_that_starts_in_mid_scan_mixes_nothing_without_a_warning) {
    stream_shoot(&stream);
    stream_lose(&stream, 0, stream_find(&stream, 0, 1 + draw(stream.projections - 2 * MAX_HELD)));
    const struct tally tally = feed_and_tally();
    const bool has_landmarks = !stream.flats_once || stream.has_labels || stream.numbering != SHARED;
    return tally.silently_mixed == 0 && (!has_landmarks || (tally.mixed == 0 && tally.spoiled >> 1 == 0));
}

SEEDED_TEST(a_scan_that_is_given_up_takes_nothing_from_the_next) {
    stream.numbering = stream.numbering == COUNTED ? SHARED : stream.numbering;
    stream.given_up_after = 2 * MAX_HELD + draw(stream.projections - 3 * MAX_HELD);
    /* areaDetector's numbers just go on, so something else must show it. */
    stream.pause_s = stream.flats_once && !stream.has_labels ? 15 + 30 * stream.interval_s : stream.pause_s;
    stream_shoot(&stream);
    return feed_and_tally().spoiled == 0;
}

SEEDED_TEST(one_endpoints_loss_costs_no_frame_of_the_others) {
    stream.lanes = 2 + draw(MOST_LANES - 1);
    stream.has_labels = true;
    stream.interval_s = fmin(stream.interval_s, 0.02);
    stream_shoot(&stream);
    for (int i = stream_find(&stream, 1, draw(stream.projections)), end = i + draw(3 * stream.projections);
         i < end; i++)
        stream.shots[i].is_lost = stream.shots[i].lane == 0;
    const struct tally tally = feed_and_tally();
    /* Labels have no order, so scans may be split if the endpoints are read from a backlog. */
    const bool has_order = is_identified() && (stream.numbering != RESTARTING || stream.interval_s >= 0.01);
    return tally.mixed == 0 && tally.shifted == 0 && (tally.spoiled == 0 || !has_order);
}

SEEDED_TEST(labels_keep_scans_apart_in_every_numbering) {
    stream.has_labels = true;
    stream_shoot(&stream);
    for (int losses = 1 + draw(4); losses > 0; losses--)
        lose_a_stretch();
    if (draw(2))
        draw_restart();
    return feed_and_tally().mixed == 0;
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_without_losses_gives_its_scans_and_no_warning),
        cmocka_unit_test(a_lost_head_or_tail_costs_no_other_frame),
        cmocka_unit_test(scattered_losses_cut_no_scan),
        cmocka_unit_test(identified_frames_find_their_scans_through_any_loss_and_restart),
        cmocka_unit_test(no_loss_mixes_or_shifts_a_scan_without_a_warning),
        cmocka_unit_test(a_loss_does_not_reach_the_scans_after_it),
        cmocka_unit_test(a_feed_that_starts_in_mid_scan_mixes_nothing_without_a_warning),
        cmocka_unit_test(a_scan_that_is_given_up_takes_nothing_from_the_next),
        cmocka_unit_test(one_endpoints_loss_costs_no_frame_of_the_others),
        cmocka_unit_test(labels_keep_scans_apart_in_every_numbering),
    };
    if (argc > 3)
        cmocka_set_test_filter(argv[3]);
    seeds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : seeds;
    first_seed = argc > 2 ? (int)strtol(argv[2], NULL, 10) : first_seed;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
