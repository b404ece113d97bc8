/* Writes the call graph of the live code as a Graphviz file. Kernels are boxes, indirect calls dashed. */

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "warpld.h"

static const WarpldModel *model;
static const WarpldSettings *settings;
static const WarpldDiagnostics *diagnostics;

static void write_node(FILE *file, uint32_t id, const WarpldSymbol *symbol) {
    fprintf(file, "  s%u [label=\"", id);
    for (size_t at = 0; at < symbol->name.size; ++at) {
        uint8_t byte = symbol->name.data[at];
        if (byte == '"' || byte == '\\') fputc('\\', file);
        fputc(byte, file);
    }
    fprintf(file, "\"%s];\n", symbol->flags & WARPLD_IS_KERNEL ? ", shape=box" : "");
}

static void write_graph(FILE *file, const WarpldContext *context) {
    WarpldArray functions = model->functions(context), symbols = model->symbols(context);
    fputs("digraph calls {\n", file);
    for (uint32_t id = 0; id < functions.count; ++id) {
        const WarpldFunction *function = WARPLD_ROW(WarpldFunction, functions, id);
        if (!(function->flags & WARPLD_IS_LIVE)) continue;
        write_node(file, function->symbol, WARPLD_ROW(WarpldSymbol, symbols, function->symbol));
        WarpldArray calls = model->calls(context, id);
        for (size_t place = 0; place < calls.count; ++place) {
            const WarpldCall *call = WARPLD_ROW(WarpldCall, calls, place);
            const WarpldSymbol *callee = WARPLD_ROW(WarpldSymbol, symbols, call->symbol);
            if (call->kind == WARPLD_CALL_ADDRESS_USE) continue;
            /* The driver's functions have no row of their own. */
            if (!(callee->flags & WARPLD_IS_DEFINED)) write_node(file, call->symbol, callee);
            fprintf(file, "  s%u -> s%u%s;\n", function->symbol, call->symbol,
                    call->kind == WARPLD_CALL_INDIRECT ? " [style=dashed]" : "");
        }
    }
    fputs("}\n", file);
}

static int32_t run(const WarpldContext *context) {
    WarpldBytes option = settings->option(context, warpld_text("output")).text;
    char *path = strndup((const char *)option.data, option.size);
    FILE *file = path ? fopen(path, "w") : NULL;
    int failed = !file;
    if (file) {
        write_graph(file, context);
        failed = ferror(file);
        failed |= fclose(file);
    }
    if (failed) {
        char message[512];
        snprintf(message, sizeof message, "could not write '%s': %s", path ? path : "", strerror(errno));
        diagnostics->report(context, WARPLD_SEVERITY_ERROR, warpld_text(message));
    }
    free(path);
    return failed;
}

static const WarpldSetting options[] = {{
    .name = WARPLD_TEXT("output"),
    .help = WARPLD_TEXT("The file to write"),
    .kind = WARPLD_TYPE_PATH,
    .fallback = WARPLD_TEXT("calls.dot"),
}};

static const WarpldPass passes[] = {{
    .name = WARPLD_TEXT("call-graph"),
    .summary = WARPLD_TEXT("Writes the call graph as a Graphviz file"),
    .run = run,
    .stage = WARPLD_STAGE_PRUNED,
    .options = WARPLD_ARRAY(options),
}};

const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface get_interface) {
    static const WarpldPlugin plugin = WARPLD_PLUGIN(passes);
    model = get_interface(warpld_text("model"), 1);
    settings = get_interface(warpld_text("settings"), 1);
    diagnostics = get_interface(warpld_text("diagnostics"), 1);
    return &plugin;
}
