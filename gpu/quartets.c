#include "gpu/quartets.h"

int quartets_find(struct views *views, double tolerance_rad, struct quartet *out) {
    int count = 0;
    double first = -INFINITY;
    /* Shifted, so that views just short of a quarter go with those just past it. */
    views_fold(views, tolerance_rad / 2, M_PI_2);
    for (const struct folded_view *view = views->folded; view < views->folded + views->count; view++) {
        const double angle = view->angle - tolerance_rad / 2;
        const int quarter = (int)(llround((views->list[view->view].angle_rad - angle) / M_PI_2) & 3);
        if (angle - first > tolerance_rad || out[count - 1].views[quarter] >= 0) {
            first = angle;
            out[count++] = (struct quartet){{-1, -1, -1, -1}, (float)cos(angle), (float)sin(angle)};
        }
        out[count - 1].views[quarter] = view->view;
    }
    return count;
}
