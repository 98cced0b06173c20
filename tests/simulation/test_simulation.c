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
}

/* The world checks each slice, each slab's rows and the pool as it goes. */
static void unequal_devices_with_faults_deliver_everything_once(void **state) {
    enum { ERRANDS = 14 };
    int64_t faults = 0, refusals = 0, evictions = 0, centers = 0, full_ticks = 0;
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
        full_ticks += world->ticks_with_full_pool;
        world_destroy(world);
    }
    print_message("%ld faults, %ld refusals, %ld evictions, %ld centres\n", faults, refusals, evictions,
                  centers);
    assert_true(faults > 0 && refusals > 0 && evictions > 0 && centers > 0 && full_ticks > 0);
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

static void add_ready_work(struct scheduler *scheduler, struct work *work, struct account *account,
                           uint8_t *states, int64_t slices, double slice_s) {
    scheduler_add(scheduler, work, NULL, account, slices, states);
    work_set_offer(work, 0, &(struct offer){.step = 1, .most = 1, .slice_s = slice_s});
    work_set_room(work, slices, slices);
    for (int64_t slice = 0; slice < slices; slice++)
        work_set_ready(work, slice);
}

static void cancelling_an_hour_of_iterations_does_not_cost_an_hour(void **state) {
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
        cmocka_unit_test(cancelling_an_hour_of_iterations_does_not_cost_an_hour),
        cmocka_unit_test(unequal_devices_with_faults_deliver_everything_once),
    };
    if (argc > 1)
        seeds = strtoull(argv[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
