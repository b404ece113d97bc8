/* A pass named NAME at the stage STAGE that decides nothing. With -DORDERS it gives the order of the functions. */

#include "warpld.h"

static WarpldGetInterface host;

static int32_t run(const WarpldContext *context) {
#ifdef ORDERS
    const WarpldDecisions *decisions = host(warpld_text("decisions"), 1);
    const WarpldEdits *edits = host(warpld_text("edits"), 1);
    edits->order_functions(context, decisions->function_order(context));
#endif
    (void)context;
    return 0;
}

static const WarpldPass passes[] = {{.name = WARPLD_TEXT(NAME), .run = run, .stage = STAGE}};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface get_interface) {
    static const WarpldPlugin plugin = WARPLD_PLUGIN(passes);
    host = get_interface;
    return &plugin;
}
