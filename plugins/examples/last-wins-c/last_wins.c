/* Replaces the phase `resolve`, in C: of several definitions of a name, the last one wins. */

#include <stdlib.h>

#include "warpld.h"

static const WarpldModel *model;
static const WarpldDecisions *decisions;

static int32_t run(const WarpldContext *context) {
    WarpldArray symbols = model->symbols(context);
    /* A name is known by its first definition, which is what find_symbol gives. */
    char *is_decided = calloc(symbols.count + 1, 1);
    if (!is_decided) return 1;
    for (uint32_t id = symbols.count; id-- > 0;) {
        const WarpldSymbol *symbol = WARPLD_ROW(WarpldSymbol, symbols, id);
        if (!(symbol->flags & WARPLD_IS_DEFINED) || symbol->flags & WARPLD_IS_LOCAL) continue;
        uint32_t first = model->find_symbol(context, symbol->name);
        if (is_decided[first]) continue;
        is_decided[first] = 1;
        decisions->choose_definition(context, id);
    }
    free(is_decided);
    return 0;
}

static const WarpldPass passes[] = {{
    .name = WARPLD_TEXT("resolve"),
    .summary = WARPLD_TEXT("Takes the last definition of each name"),
    .run = run,
    .stage = WARPLD_STAGE_LOADED,
}};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface get_interface) {
    static const WarpldPlugin plugin = WARPLD_PLUGIN(passes);
    model = get_interface(warpld_text("model"), 1);
    decisions = get_interface(warpld_text("decisions"), 1);
    return &plugin;
}
