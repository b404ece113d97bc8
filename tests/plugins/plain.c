/* A plugin in C whose faults are chosen with -D. Without any, it prints the fact "length". */

#include <stdio.h>

#include "warpld.h"

#ifndef NAME
#define NAME "lengths"
#endif

static WarpldGetInterface host;
static const WarpldFact length[] = {{WARPLD_TEXT("length"), 1}};
#ifdef SCHEDULES
static const WarpldFact schedule[] = {{WARPLD_TEXT("schedule"), 1}};
#endif

static int32_t run(const WarpldContext *context) {
#ifdef CRASH
    *(volatile int *)8 = 1;
#endif
    const WarpldModel *model = host(warpld_text("model"), 1);
    const WarpldFacts *facts = host(warpld_text("facts"), 1);
    const WarpldDiagnostics *diagnostics = host(warpld_text("diagnostics"), 1);
    WarpldArray functions = model->functions(context);
    WarpldBytes name = WARPLD_ROW(WarpldFunction, functions, context->function)->name;
#ifdef NO_FACTS
    WarpldBytes value = WARPLD_TEXT("some");
    (void)facts, (void)length;
#else
    WarpldBytes value = facts->get(context, length[0], context->function);
#endif
    char message[200];
    snprintf(message, sizeof message, "%.*s has %.*s", (int)name.size, name.data, (int)value.size, value.data);
    diagnostics->report(context, WARPLD_SEVERITY_INFO, warpld_text(message));
    return 0;
}

static const WarpldPass passes[] = {{
    .name = WARPLD_TEXT(NAME),
    .run = run,
    .stage = WARPLD_STAGE_CODE,
    .scope = WARPLD_SCOPE_FUNCTION,
#ifndef NO_FACTS
    .required = WARPLD_ARRAY(length),
#endif
#ifdef SCHEDULES
    .provided = WARPLD_ARRAY(schedule),
#endif
}};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface get_interface) {
    static WarpldPlugin plugin = WARPLD_PLUGIN(passes);
#ifdef NEWER
    ++plugin.abi_version;
#endif
    host = get_interface;
    return &plugin;
}
