/* `shuffle` makes random moves that the host allows. `force` makes one move, after saying what is against it. */

#include <stdio.h>
#include <stdlib.h>

#include "warpld.h"

enum { REACH = 12, TRIES = 6 };

static const WarpldModel *model;
static const WarpldEdits *edits;
static const WarpldSass *sass;
static const WarpldSettings *settings;
static const WarpldDiagnostics *diagnostics;

static uint32_t below(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 33) % limit;
}

static uint32_t *same_order(uint32_t count) {
    uint32_t *order = malloc(count * sizeof *order);
    for (uint32_t index = 0; index < count; ++index) order[index] = index;
    return order;
}

static void move(uint32_t *order, uint32_t index, uint32_t to) {
    for (uint32_t at = index; at != to; at += to < index ? -1 : 1) order[at] = order[to < index ? at - 1 : at + 1];
    order[to] = index;
}

static void submit(const WarpldContext *context, uint32_t *order, uint32_t count) {
    edits->reorder(context, context->function, (WarpldArray){order, count, sizeof *order});
    free(order);
}

/* For the sake of a later pass that keeps the control fields. */
static void drop_reuse_flags(const WarpldContext *context) {
    WarpldArray old = sass->controls(context, context->function);
    WarpldControl *controls = malloc(old.count * sizeof *controls);
    for (size_t index = 0; index < old.count; ++index) {
        controls[index] = *WARPLD_ROW(WarpldControl, old, index);
        controls[index].reuse = 0;
    }
    edits->set_controls(context, context->function, (WarpldArray){controls, old.count, sizeof *controls});
    free(controls);
}

/* The moves of one run do not overlap, since the host answers for the order from before the pass. */
static int32_t shuffle(const WarpldContext *context) {
    WarpldArray words = model->words(context, context->function);
    uint32_t count = words.count, moves = 0, *order = same_order(count);
    /* Each further run finds other code, and so makes other moves. */
    uint64_t state = 0;
    for (uint32_t index = 0; index < count; ++index) state = state * 31 + WARPLD_ROW(WarpldWord, words, index)->low;
    for (uint32_t first = 0; first < count; ++first) {
        for (int tried = 0; tried < TRIES; ++tried) {
            uint32_t last = first + 1 + below(&state, REACH), is_up = below(&state, 2);
            uint32_t index = is_up ? last : first, to = is_up ? first : last;
            if (last >= count || sass->dependences(context, context->function, index, to).count != 0) continue;
            move(order, index, to);
            moves += 1;
            first = last;
            break;
        }
    }
    drop_reuse_flags(context);
    submit(context, order, count);
    char text[32];
    snprintf(text, sizeof text, "%u moves", moves);
    diagnostics->report(context, WARPLD_SEVERITY_INFO, warpld_text(text));
    return 0;
}

static int32_t force(const WarpldContext *context) {
    uint32_t index = settings->option(context, warpld_text("index")).integer;
    uint32_t to = settings->option(context, warpld_text("to")).integer;
    WarpldArray dependences = sass->dependences(context, context->function, index, to);
    for (size_t place = 0; place < dependences.count; ++place) {
        const WarpldDependence *row = WARPLD_ROW(WarpldDependence, dependences, place);
        char text[500];
        snprintf(text, sizeof text, "kind %u at %u: %.*s", row->kind, row->instruction, (int)row->text.size, row->text.data);
        diagnostics->report(context, WARPLD_SEVERITY_INFO, warpld_text(text));
    }
    uint32_t count = model->words(context, context->function).count, *order = same_order(count);
    if (index < count && to < count) move(order, index, to);
    submit(context, order, count);
    return 0;
}

static const WarpldFact schedule[] = {{WARPLD_TEXT("schedule"), 1}};
static const WarpldSetting options[] = {
    {.name = WARPLD_TEXT("index"), .kind = WARPLD_TYPE_INTEGER},
    {.name = WARPLD_TEXT("to"), .kind = WARPLD_TYPE_INTEGER},
};
static const WarpldPass passes[] = {
    {
        .name = WARPLD_TEXT("shuffle"),
        .run = shuffle,
        .stage = WARPLD_STAGE_CODE,
        .scope = WARPLD_SCOPE_FUNCTION,
        .invalidated = WARPLD_ARRAY(schedule),
    },
    {
        .name = WARPLD_TEXT("force"),
        .run = force,
        .stage = WARPLD_STAGE_CODE,
        .scope = WARPLD_SCOPE_FUNCTION,
        .options = WARPLD_ARRAY(options),
        .invalidated = WARPLD_ARRAY(schedule),
    },
};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface host) {
    static const WarpldPlugin plugin = WARPLD_PLUGIN(passes);
    model = host(warpld_text("model"), 1);
    edits = host(warpld_text("edits"), 1);
    sass = host(warpld_text("sass"), 1);
    settings = host(warpld_text("settings"), 1);
    diagnostics = host(warpld_text("diagnostics"), 1);
    return &plugin;
}
