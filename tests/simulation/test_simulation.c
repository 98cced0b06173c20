/* Scheduling, in a seeded simulation. Times here are simulated, so they are the same on every machine.
 * An argument sets the number of seeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "tests/simulation/world.h"

#undef fail
#include <cmocka.h>

#define ROOMY (16 * MIB)

static const struct offer gpu = {.step = 32, .most = 128, .fixed_s = 0.016, .slice_s = 0.00037};
static const struct offer cpu = {.step = 1, .most = 8, .slice_s = 0.004};
static uint64_t seeds = 60;

static struct offer slowed(struct offer offer, double factor) {
    offer.fixed_s *= factor;
    offer.slice_s *= factor;
    return offer;
}

static int64_t pick(struct world *world, int64_t low, int64_t high) {
    return low + (int64_t)(world_random(world) * (double)(high - low + 1));
}

static void add_random_errand(struct world *world) {
    struct errand *errand = world_add_errand(world, (int)pick(world, 0, MOST_USERS - 1), pick(world, 1, 300));
    errand->start_at = world_random(world);
    errand->streamed = pick(world, 0, 1);
    errand->arrival =
        errand->streamed ? ROWS_IN_ORDER : (enum arrival)pick(world, ROWS_IN_ORDER, FRAME_BY_FRAME);
    errand->late_flats = pick(world, 0, 2) == 0;
    errand->finds_center = pick(world, 0, 2) == 0;
    errand->has_neighbours = pick(world, 0, 2) == 0;
    errand->chunks_per_s = errand->arrival == FRAME_BY_FRAME ? 10 : 500 * (double)pick(world, 0, 4);
    errand->reads_per_s = 400 * (double)pick(world, 0, 4);
    errand->cancel_after = pick(world, 0, 7) == 0 ? pick(world, 1, 50) : 0;
    errand->iterates = errand->rows <= 40;
}

/* The world checks each slice, each slab's rows and the pool as it goes. */
static void unequal_devices_with_faults_deliver_everything_once(void **state) {
    enum { ERRANDS = 14 };
    int64_t faults = 0, refusals = 0, evictions = 0, centers = 0, turns = 0, full_ticks = 0;
    (void)state;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        /* Room for two or three of the scans, and for a few hundred slices. */
        struct world *world = world_create(seed, 256 * KIB, ERRANDS);
        for (int64_t devices = pick(world, 1, MOST_DEVICES); devices > 0; devices--) {
            const bool is_gpu = pick(world, 0, 1);
            struct offer offer = slowed(is_gpu ? gpu : cpu, pow(20, world_random(world)) / 2);
            offer.most = is_gpu ? pick(world, 1, 128) : offer.most;
            world_add_device(world, offer, is_gpu ? 3 : 1, 0.5);
        }
        world->faults_per_s = 0.5;
        for (int i = 0; i < ERRANDS; i++)
            add_random_errand(world);
        world_run(world, 600);
        for (int i = 0; i < ERRANDS; i++)
            assert_int_not_equal(world->errands[i].state, FAILED);
        faults += world->faults;
        refusals += world->refusals;
        evictions += world->server.scans_evicted;
        centers += world->centers_found;
        turns += world->turns;
        full_ticks += world->ticks_with_full_pool;
        world_destroy(world);
    }
    print_message("%ld faults, %ld refusals, %ld evictions, %ld centres\n", faults, refusals, evictions,
                  centers);
    assert_true(faults > 0 && refusals > 0 && evictions > 0 && centers > 0 && turns > 0 && full_ticks > 0);
}

/* No slab can start until the scans' last frames come, and by then nothing more fits. */
static void a_pool_full_of_partial_slabs_still_drains(void **state) {
    struct world *world = world_create(1, 256 * KIB, 12);
    (void)state;
    world_add_device(world, gpu, 3, 0);
    for (int i = 0; i < 12; i++) {
        struct errand *errand = world_add_errand(world, i % MOST_USERS, 110);
        errand->arrival = FRAME_BY_FRAME;
        errand->chunks_per_s = 4;
        errand->late_flats = true;
    }
    while (world->server.now < 0.5)
        world_tick(world);
    assert_true(world->refusals > 0 && world->ticks_with_full_pool > 0 && world->devices[0].slices_done == 0);
    world_run(world, 10);
    assert_int_equal(world->devices[0].slices_done, 12 * 110);
    world_destroy(world);
}

/* One job on `count` devices with one offer, and perhaps one more that is 20 times as slow. */
static double job_seconds(struct offer offer, int count, const struct offer *slow, int64_t rows,
                          bool streamed) {
    struct world *world = world_create(1, ROOMY, 1);
    for (int i = 0; i < count; i++)
        world_add_device(world, offer, offer.step > 1 ? 3 : 1, 0);
    if (slow)
        world_add_device(world, *slow, slow->step > 1 ? 3 : 1, 0);
    world_add_errand(world, 0, rows)->streamed = streamed;
    world_run(world, 100);
    const double seconds = world->errands[0].finished_at;
    world_destroy(world);
    return seconds;
}

static void eight_equal_devices_give_seven_and_a_half_times_one(void **state) {
    const struct {
        struct offer offer;
        int64_t rows;
    } cases[] = {{gpu, 4096}, {gpu, 8000}, {cpu, 1000}, {slowed(gpu, 8), 2048}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (int streamed = 0; streamed <= 1; streamed++) {
            const double gain = job_seconds(cases[i].offer, 1, NULL, cases[i].rows, streamed) /
                                job_seconds(cases[i].offer, 8, NULL, cases[i].rows, streamed);
            print_message("%ld rows: %.2f times\n", cases[i].rows, gain);
            assert_true(gain >= 7.5);
        }
}

static void a_device_twenty_times_as_slow_never_makes_a_job_later(void **state) {
    const struct offer host = {.step = 1, .most = 8, .slice_s = 20 * (gpu.slice_s + gpu.fixed_s / 128)};
    const struct offer pairs[][2] = {{gpu, host}, {gpu, slowed(gpu, 20)}, {cpu, slowed(cpu, 20)}};
    const int64_t sizes[] = {1, 2, 9, 31, 100, 128, 129, 500, 1024, 2048, 3001};
    (void)state;
    for (size_t pair = 0; pair < COUNT_OF(pairs); pair++)
        for (size_t size = 0; size < COUNT_OF(sizes); size++)
            for (int variant = 0; variant < 4; variant++) {
                const int count = 1 + variant / 2;
                const double alone = job_seconds(pairs[pair][0], count, NULL, sizes[size], variant % 2);
                const double helped =
                    job_seconds(pairs[pair][0], count, &pairs[pair][1], sizes[size], variant % 2);
                if (helped > alone + TICK_S / 2)
                    fail_msg("pair %zu, variant %d, %ld rows: %.3f s, but %.3f s alone", pair, variant,
                             sizes[size], helped, alone);
            }
}

static void devices_get_work_by_their_rates(void **state) {
    struct world *world = world_create(1, ROOMY, 1);
    (void)state;
    world_add_device(world, cpu, 1, 0.1);
    world_add_device(world, slowed(cpu, 3), 1, 0.1);
    world_add_errand(world, 0, 2000);
    world_run(world, 100);
    assert_in_range(world->devices[0].slices_done, 1450, 1550);
    world_destroy(world);
}

static void a_small_job_goes_ahead_of_bulk_work(void **state) {
    struct world *world = world_create(1, ROOMY, 4);
    (void)state;
    world_add_device(world, gpu, 3, 0);
    world_add_errand(world, 0, 8000);
    world_add_errand(world, 1, 8000);
    struct errand *own = world_add_errand(world, 0, 1), *others = world_add_errand(world, 2, 3);
    own->start_at = 1;
    others->start_at = 2;
    world_run(world, 100);
    /* It waits only for the slabs that the device already has. */
    const double longest_s = 4 * (gpu.fixed_s + 128 * gpu.slice_s);
    assert_true(own->finished_at - 1 < longest_s && others->finished_at - 2 < longest_s);
    world_destroy(world);
}

static void clients_share_equally_however_many_jobs_each_has(void **state) {
    struct world *world = world_create(1, ROOMY, 4);
    (void)state;
    world_add_device(world, gpu, 3, 0);
    for (int i = 0; i < 3; i++)
        world_add_errand(world, 0, 6000);
    struct errand *latecomer = world_add_errand(world, 1, 4000);
    latecomer->start_at = 2;
    while (world->server.now < 2)
        world_tick(world);
    const int64_t before = world->devices[0].slices_done;
    while (latecomer->state != FINISHED)
        world_tick(world);
    assert_in_range(world->devices[0].slices_done - before, 7500, 8500);
    world_run(world, 100);
    world_destroy(world);
}

static void a_slab_that_kills_devices_fails_its_own_job_only(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct world *world = world_create(seed, ROOMY, 9);
        for (int64_t devices = pick(world, 1, 3); devices > 0; devices--)
            world_add_device(world, gpu, 3, 0.3);
        for (int i = 0; i < 9; i++) {
            struct errand *errand = world_add_errand(world, i % MOST_USERS, pick(world, 3, 600));
            errand->poisoned = i % 3 == 1;
            errand->start_at = 0.5 * world_random(world);
        }
        world_run(world, 100);
        for (int i = 0; i < 9; i++)
            assert_int_equal(world->errands[i].state, world->errands[i].poisoned ? FAILED : FINISHED);
        world_destroy(world);
    }
}

static void a_view_that_kills_devices_fails_no_job(void **state) {
    struct world *world = world_create(1, ROOMY, 1);
    (void)state;
    world_add_device(world, slowed(cpu, 100), 1, 0);
    world_add_errand(world, 0, 4)->has_view = true;
    world_run(world, 100);
    assert_int_equal(world->faults, MOST_STRIKES);
    assert_int_equal(world->errands[0].state, FINISHED);
    world_destroy(world);
}

static struct errand *add_iterative(struct world *world, int user, int64_t rows) {
    struct errand *errand = world_add_errand(world, user, rows);
    errand->iterates = true;
    return errand;
}

static struct world *world_with(struct offer offer, int errands) {
    struct world *world = world_create(1, ROOMY, errands);
    world_add_device(world, offer, offer.step > 1 ? 3 : 1, 0);
    return world;
}

static void a_small_job_waits_only_for_turns(void **state) {
    (void)state;
    for (int variant = 0; variant < 8; variant++) {
        const int bulk = variant & 1 ? 6 : 1;
        struct world *world = world_with(variant & 2 ? gpu : cpu, bulk + 1);
        for (int i = 0; i < bulk; i++)
            add_iterative(world, i, 64);
        struct errand *small = world_add_errand(world, 7, 1);
        small->iterates = variant & 4;
        small->finds_center = true;
        small->start_at = 2;
        const struct offer *offer = &world->devices[0].offer;
        const double own_s =
            small->iterates ? ITERATIONS * (offer->fixed_s + (double)offer->step * offer->slice_s) : 0;
        world_run(world, 600);
        assert_true(small->finished_at - 2 < 0.6 + 1.3 * own_s);
        world_destroy(world);
    }
}

/* They come faster than the device can do them, and always have the head start. */
static void iterations_go_on_under_a_flood_of_small_jobs(void **state) {
    enum { SMALL = 100 };
    struct world *world = world_with(slowed(cpu, 10), 1 + SMALL);
    (void)state;
    add_iterative(world, 0, 5);
    for (int i = 0; i < SMALL; i++)
        world_add_errand(world, 0, 4)->start_at = 0.1 * i;
    while (world->server.now < 10)
        world_tick(world);
    assert_in_range(world->turns, 10 / TURN_S / 8, 10 / TURN_S / 4);
    world_run(world, 100);
    world_destroy(world);
}

static void iterative_and_plain_jobs_share_equally(void **state) {
    (void)state;
    for (int other_iterates = 0; other_iterates <= 1; other_iterates++) {
        struct world *world = world_with(slowed(gpu, other_iterates ? 1 : 10), 2);
        const struct errand *first = add_iterative(world, 0, other_iterates ? 512 : 32);
        world_add_errand(world, 1, other_iterates ? 1024 : 8000)->iterates = other_iterates;
        world_run(world, 300);
        const double plain_s = 10 * 8000 * (gpu.slice_s + gpu.fixed_s / 128),
                     first_s = ITERATIONS * 16 * (gpu.fixed_s + 32 * gpu.slice_s);
        const double ratio =
            other_iterates ? first->finished_at / first_s : world->errands[1].finished_at / plain_s;
        print_message("%.2f times as long as alone\n", ratio);
        assert_true(ratio > 1.6 && ratio < 2.4);
        world_destroy(world);
    }
}

static void devices_share_an_iterative_job(void **state) {
    struct world *world = world_with(cpu, 1);
    (void)state;
    for (int i = 0; i < 3; i++)
        world_add_device(world, cpu, 1, 0);
    add_iterative(world, 0, 40);
    world_run(world, 1.05 * 10 * ITERATIONS * cpu.slice_s);
    world_destroy(world);
}

static void a_paused_slab_is_cancelled_and_is_not_blamed(void **state) {
    struct world *world = world_with(gpu, 3);
    (void)state;
    add_iterative(world, 0, 64);
    struct errand *cancelled = add_iterative(world, 1, 64), *poisoned = world_add_errand(world, 2, 3);
    poisoned->poisoned = true;
    poisoned->start_at = 2;
    while (world->server.now < 1)
        world_tick(world);
    cancelled->failed = true;
    while (world->server.now < 1 + 2 * TURN_S)
        world_tick(world);
    assert_int_equal(world->cancelled_slabs, 1);
    world_run(world, 100);
    assert_true(world->errands[0].state == FINISHED && poisoned->state == FAILED &&
                world->faults == MOST_STRIKES);
    world_destroy(world);
}

static void stuck_readers_hold_up_nobody(void **state) {
    enum { STUCK = 24, OTHERS = 6 };
    (void)state;
    for (uint64_t seed = 1; seed <= 10; seed++) {
        struct world *world = world_create(seed, 512 * KIB, STUCK + OTHERS);
        struct extents *slices = &world->server.pool.slices;
        const struct range sixteen = {slices->first, slices->first + INT64_C(16) * EXTENT_ALIGNMENT};
        extents_destroy(slices);
        assert_true(extents_init(slices, sixteen, 16));
        world_add_device(world, cpu, 1, 0.5);
        world_add_device(world, gpu, 3, 0.5);
        world->faults_per_s = 0.5;
        for (int i = 0; i < STUCK + OTHERS; i++) {
            struct errand *errand = world_add_errand(world, i % MOST_USERS, pick(world, 3, 20));
            errand->is_stuck = i < STUCK;
            errand->iterates = i == STUCK;
            errand->start_at = world_random(world) + !errand->is_stuck;
        }
        for (int i = STUCK; i < STUCK + OTHERS; i++)
            for (; world->errands[i].state != FINISHED; world_tick(world))
                assert_true(world->server.now < 100);
        for (int i = 0; i < STUCK; i++) {
            assert_true(world->errands[i].arrived > 0);
            world->errands[i].is_stuck = false;
        }
        world_run(world, 200);
        world_destroy(world);
    }
}

static void add_ready_work(struct scheduler *scheduler, struct work *work, struct account *account,
                           uint8_t *states, int64_t slices, double slice_s) {
    scheduler_add(scheduler, work, NULL, account, slices, states);
    work_set_offer(work, 0, &(struct offer){.step = 1, .most = 1, .slice_s = slice_s});
    work_set_room(work, slices, slices);
    for (int64_t slice = 0; slice < slices; slice++)
        work_set_ready(work, slice);
}

static void cancelling_an_hours_slab_does_not_cost_an_hour(void **state) {
    enum { SLICES = 100 };
    static struct scheduler scheduler;
    static struct work iterations, next, bulk;
    static struct account own, other;
    static uint8_t states[3][SLICES];
    struct assignment slab;
    (void)state;
    scheduler_device_up(&scheduler, 0, 1, 1);
    add_ready_work(&scheduler, &iterations, &own, states[0], SLICES, 3600);
    add_ready_work(&scheduler, &bulk, &other, states[1], SLICES, 1);
    assert_true(scheduler_next(&scheduler, 0, &slab) && slab.work == &iterations);
    work_stop(&iterations);
    add_ready_work(&scheduler, &next, &own, states[2], SLICES, 1);
    for (int second = 1; second <= 20; second++) {
        scheduler_finish(&scheduler, 0, second);
        assert_true(scheduler_next(&scheduler, second, &slab));
    }
    assert_in_range(next.done, 8, 10);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pool_full_of_partial_slabs_still_drains),
        cmocka_unit_test(eight_equal_devices_give_seven_and_a_half_times_one),
        cmocka_unit_test(a_device_twenty_times_as_slow_never_makes_a_job_later),
        cmocka_unit_test(devices_get_work_by_their_rates),
        cmocka_unit_test(a_small_job_goes_ahead_of_bulk_work),
        cmocka_unit_test(clients_share_equally_however_many_jobs_each_has),
        cmocka_unit_test(a_slab_that_kills_devices_fails_its_own_job_only),
        cmocka_unit_test(a_view_that_kills_devices_fails_no_job),
        cmocka_unit_test(a_small_job_waits_only_for_turns),
        cmocka_unit_test(iterations_go_on_under_a_flood_of_small_jobs),
        cmocka_unit_test(iterative_and_plain_jobs_share_equally),
        cmocka_unit_test(devices_share_an_iterative_job),
        cmocka_unit_test(a_paused_slab_is_cancelled_and_is_not_blamed),
        cmocka_unit_test(stuck_readers_hold_up_nobody),
        cmocka_unit_test(cancelling_an_hours_slab_does_not_cost_an_hour),
        cmocka_unit_test(unequal_devices_with_faults_deliver_everything_once),
    };
    if (argc > 1)
        seeds = strtoull(argv[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
