/* Puts a NOP before every instruction. It changes no result, so it shows whether code survives being moved. */

#include <stdio.h>

#include "warpld.h"

static const WarpldModel *model;
static const WarpldEdits *edits;
static const WarpldSass *sass;
static const WarpldDiagnostics *diagnostics;

static const WarpldDescriptor descriptors[] = {{
    WARPLD_TEXT("skipped"),
    WARPLD_SEVERITY_WARNING,
    WARPLD_TEXT("The host cannot move this function's code, so it gets no NOPs."),
}};

static int32_t run(const WarpldContext *context) {
    uint32_t function = context->function;
    WarpldBytes why = sass->why_immovable(context, function);
    if (why.size != 0) {
        WarpldArray functions = model->functions(context);
        WarpldBytes name = WARPLD_ROW(WarpldFunction, functions, function)->name;
        char text[1000];
        snprintf(text, sizeof text, "skipped '%.*s': %.*s", (int)name.size, name.data, (int)why.size, why.data);
        diagnostics->emit(context, descriptors[0].code, warpld_text(text), WARPLD_NONE, 0);
        return 0;
    }
    WarpldNewInstruction nop[1] = {0};
    if (sass->assemble(context, warpld_text("NOP ; {stall=1 stay}"), 0, &nop[0].word).size != 0) return 1;
    WarpldArray code = WARPLD_ARRAY(nop);
    size_t count = model->words(context, function).count;
    for (uint32_t index = 0; index < count; ++index) edits->insert(context, function, index, WARPLD_PLACE_BEFORE, code);
    return 0;
}

static const WarpldPass passes[] = {{
    .name = WARPLD_TEXT("nop"),
    .summary = WARPLD_TEXT("Puts a NOP before every instruction"),
    .run = run,
    .stage = WARPLD_STAGE_CODE,
    .scope = WARPLD_SCOPE_FUNCTION,
    .descriptors = WARPLD_ARRAY(descriptors),
}};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface host) {
    static const WarpldPlugin plugin = WARPLD_PLUGIN(passes);
    model = host(warpld_text("model"), 1);
    edits = host(warpld_text("edits"), 1);
    sass = host(warpld_text("sass"), 1);
    diagnostics = host(warpld_text("diagnostics"), 1);
    return &plugin;
}
