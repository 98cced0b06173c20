#include "client/feed/cut.h"
#include "proto/warnings.h"

static bool needs_flats(const struct feed *feed) {
    return !json_object_get(feed->settings, "white") && !json_object_get(feed->settings, "values");
}

/* Whichever of the two has not come since the feed restarted. Returns whether that is the flats. */
static bool borrow(struct feed *feed, struct cut *cut) {
    const struct loan *loan = &feed->loan;
    const bool fits = same_size(&loan->shape, &cut->shape);
    const bool takes_flats = fits && loan->has_flats && !cut->takes[STACK_FLATS] && needs_flats(feed);
    cut->delivery.borrows_flats = takes_flats || (fits && loan->has_darks && !cut->takes[STACK_DARKS]);
    return takes_flats;
}

/* A camera that was left running may have sent nothing but the sample as flats. */
static void pass_over_false_flats(struct feed *feed, struct cut *cut) {
    const struct settings *settings = &feed->parsed_settings;
    struct take *take = cut->takes[STACK_FLATS];
    if (!take || take->frames == 0 || take->is_mean || !cut->projection || settings->checks == CHECKS_NONE ||
        settings->bad_frames != BAD_FRAMES_DROP)
        return;
    struct take *earlier = takes_latest_but(&feed->takes, STACK_FLATS, &cut->shape, take);
    const bool is_false = earlier && sieve_is_all_false(take->sieve, earlier->sieve, cut->projection);
    if (is_false) {
        cut->takes[STACK_FLATS] = earlier;
        takes_forget(&feed->takes, STACK_FLATS, take);
        delivery_warn(&cut->delivery, WARNING_EARLIER_FLATS, "flats", "all hold the sample");
        journal_note(&feed->journal, TROUBLE_BAD_FLATS, 1, "the flats of scan '%s' all hold the sample",
                     cut->delivery.name);
    }
    take_release(is_false ? take : earlier);
}

void cut_choose_takes(struct feed *feed, struct cut *cut) {
    const struct run *run = runs_find(&feed->cutter.runs, cut->run);
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        const struct range positions = sequence_reference(&feed->cutter.sequence, cut->first, stack);
        /* They may have gone by before the feed restarted. */
        const bool is_missed =
            feed->loan.has_flats && positions.end <= cut->first && run_count_taken(run, positions) == 0;
        cut->takes[stack] = range_count(positions) > 0 && !is_missed
                                ? takes_filling(&feed->takes, stack, &cut->shape, cut->run, positions, 0)
                                : takes_latest(&feed->takes, stack, &cut->shape);
        takes_finish(&feed->takes, stack);
    }
    pass_over_false_flats(feed, cut);
    if (!borrow(feed, cut) && !cut->takes[STACK_FLATS] && needs_flats(feed))
        journal_note(&feed->journal, TROUBLE_NO_FLATS, 1,
                     "no flats came before scan '%s': see --sequence, --kind-key, --control and --white",
                     cut->delivery.name);
}

void cut_await_takes(struct feed *feed, struct cut *cut) {
    const int64_t wanted[STACK_COUNT] = {
        [STACK_FLATS] = cut->delivery.shape.flats, [STACK_DARKS] = cut->delivery.shape.darks};
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        const struct range positions = sequence_reference(&feed->cutter.sequence, cut->first, stack);
        if (wanted[stack] > 0 && positions.first > cut->first)
            cut->takes[stack] = takes_filling(&feed->takes, stack, &cut->shape, cut->run, positions, 0);
    }
}

/* A counted take is waited for, but a few lost flats do not hold up the scan. */
static bool is_due(const struct feed *feed, const struct cut *cut, const struct take *take) {
    const int64_t wanted = take ? range_count(take->positions) : 0;
    return !take || take->frames >= wanted ||
           (take->positions.first < cut->first && 4 * take->frames >= 3 * wanted &&
            4 * cut->frames >= feed->options.projections);
}

bool cut_has_takes(const struct feed *feed, const struct cut *cut) {
    return is_due(feed, cut, cut->takes[STACK_FLATS]) && is_due(feed, cut, cut->takes[STACK_DARKS]);
}

static void fall_back_on_earlier_takes(struct feed *feed, struct cut *cut) {
    for (int stack = STACK_FLATS; stack <= STACK_DARKS; stack++) {
        struct take *take = cut->takes[stack];
        if (!take || take->frames > 0)
            continue;
        cut->takes[stack] = takes_latest(&feed->takes, stack, &cut->shape);
        take_release(take);
        if (cut->takes[stack])
            delivery_warn(cut_delivery(cut), WARNING_EARLIER_FLATS, stack_names[stack], "did not come");
        journal_note(&feed->journal, TROUBLE_NO_FLATS, 1, "none of the %s of scan '%s' came%s",
                     stack_names[stack], cut->delivery.name,
                     cut->takes[stack] ? ", so it has earlier ones" : "");
    }
}

void cut_send_means(struct feed *feed, struct cut *cut, bool is_last_chance) {
    if (cut->sends_means)
        return;
    if (is_last_chance)
        fall_back_on_earlier_takes(feed, cut);
    struct sieve *flats = cut->takes[STACK_FLATS] ? cut->takes[STACK_FLATS]->sieve : NULL,
                 *darks = cut->takes[STACK_DARKS] ? cut->takes[STACK_DARKS]->sieve : NULL;
    cut->sends_means = true;
    pthread_mutex_unlock(&feed->mutex);
    if (!cut->is_judged) {
        json_t *warnings = sieves_judge(flats, darks, cut->projection, &feed->parsed_settings);
        const json_t *texts = json_object_get(warnings, "warnings");
        for (size_t i = 0; i < json_array_size(texts); i++) {
            const char *text = json_string_value(json_array_get(texts, i));
            const char *code =
                json_string_value(json_array_get(json_object_get(warnings, "warning_codes"), i));
            if (delivery_warn(cut_delivery(cut), code, "%s", text))
                journal_note(&feed->journal, TROUBLE_BAD_FLATS, 1, "scan '%s': %s", cut->delivery.name, text);
        }
        json_decref(warnings);
    }
    cut->is_judged = true;
    delivery_send_means(&feed->outlet, cut_delivery(cut), flats, darks);
    pthread_mutex_lock(&feed->mutex);
    cut->sends_means = false;
}
