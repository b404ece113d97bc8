// The host's part of the tool `coverage`. At exit it adds the counts to a file in lcov's format.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "warpld_tool.h"

namespace warpld_coverage {
namespace {

// A term is one copy of a line or function. It has a row for each of its counters, and its count is the highest.
struct Row {
    uint32_t file, function, line, counter, starts_term;
};

struct Function {
    uint64_t line = 0, count = 0;
};

struct File {
    std::map<std::string, Function> functions;
    std::map<uint64_t, uint64_t> lines;
};

using Files = std::map<std::string, File>;

// Returns the first line that is not of the kinds that `write` gives, or nothing.
std::string read(std::istream& in, Files& files) {
    File* file = nullptr;
    for (std::string text; std::getline(in, text);) {
        if (!text.empty() && text.back() == '\r') text.pop_back();
        std::string kind = text.substr(0, text.find(':')), rest = text.substr(text.find(':') + 1);
        uint64_t number = strtoull(rest.c_str(), nullptr, 10);
        std::string second = rest.substr(rest.find(',') + 1);
        bool is_sum = kind == "FNF" || kind == "FNH" || kind == "LF" || kind == "LH";
        if (kind == "SF") file = &files[rest];
        else if (file && kind == "FN") file->functions[second].line = number;
        else if (file && kind == "FNDA") file->functions[second].count += number;
        else if (file && kind == "DA") file->lines[number] += strtoull(second.c_str(), nullptr, 10);
        else if (!is_sum && kind != "TN" && kind != "end_of_record" && !text.empty()) return text;
    }
    return "";
}

void write(std::ostream& out, const Files& files) {
    for (const auto& file : files) {
        size_t functions_run = 0, lines_run = 0;
        out << "TN:\nSF:" << file.first << "\n";
        for (const auto& function : file.second.functions) out << "FN:" << function.second.line << "," << function.first << "\n";
        for (const auto& function : file.second.functions) {
            out << "FNDA:" << function.second.count << "," << function.first << "\n";
            functions_run += function.second.count != 0;
        }
        out << "FNF:" << file.second.functions.size() << "\nFNH:" << functions_run << "\n";
        for (const auto& line : file.second.lines) {
            out << "DA:" << line.first << "," << line.second << "\n";
            lines_run += line.second != 0;
        }
        out << "LF:" << file.second.lines.size() << "\nLH:" << lines_run << "\nend_of_record\n";
    }
}

class Coverage : public warpld::Tool {
    void start() override {
        rows.load("warpld_coverage_terms");
        // The program may change its folder.
        const char* named = getenv("WARPLD_COVERAGE");
        char folder[4096];
        path = named && *named ? named : "warpld.lcov";
        if (path[0] != '/' && getcwd(folder, sizeof folder)) path = folder + ("/" + path);
    }

    void finish() override {
        size_t count = 1;
        for (const Row& row : *rows) count = std::max<size_t>(count, row.counter + 1);
        std::vector<uint64_t> counters(count);
        void* address = warpld::address_of("warpld_coverage_counters");
        cudaError_t status = cudaMemcpy(counters.data(), address, count * sizeof(uint64_t), cudaMemcpyDeviceToHost);
        std::string problem = status == cudaSuccess ? add_to_file(counters) : cudaGetErrorString(status);
        if (problem.empty()) return;
        fprintf(stderr, "coverage: the counts of this run are not in '%s': %s\n", path.c_str(), problem.c_str());
        warpld::fail_at_exit();
    }

    void add(const std::vector<uint64_t>& counters, Files& files) const {
        for (const Row* row = rows->begin(); row != rows->end();) {
            const Row& term = *row;
            uint64_t count = 0;
            do count = std::max(count, counters[row->counter]);
            while (++row != rows->end() && !row->starts_term);
            File& file = files[rows->text(term.file)];
            if (!*rows->text(term.function)) {
                file.lines[term.line] += count;
                continue;
            }
            Function& function = file.functions[rows->text(term.function)];
            function.line = function.line ? std::min<uint64_t>(function.line, term.line) : term.line;
            function.count += count;
        }
    }

    // Returns what has gone wrong. Programs that end at the same time take turns, by a lock on the file's folder.
    std::string add_to_file(const std::vector<uint64_t>& counters) const {
        int folder = open(path.substr(0, path.rfind('/') + 1).c_str(), O_RDONLY | O_CLOEXEC);
        if (folder < 0) return strerror(errno);
        flock(folder, LOCK_EX);
        Files files;
        std::ifstream in(path);
        std::string problem = read(in, files), temporary = path + ".new";
        if (problem.empty()) {
            add(counters, files);
            std::ofstream out(temporary);
            write(out, files);
            out.close();
            if (!out || rename(temporary.c_str(), path.c_str())) problem = strerror(errno), unlink(temporary.c_str());
        } else {
            problem = "it has the line '" + problem.substr(0, 80) + "', which this tool did not write";
        }
        close(folder);
        return problem;
    }

    warpld::Copy<Row> rows;
    std::string path;
};

WARPLD_TOOL(Coverage)

}  // namespace
}  // namespace warpld_coverage
