// Usage: ask TABLES < QUESTIONS. Runs the runtime's checks on a CPU, and prints a line for each question.
//
//   global POINTER OFFSET SIZE | shared SITE OFFSET SIZE DYNAMIC_END | malloc ADDRESS SIZE | free ADDRESS | site SITE
#include <fstream>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "checks.h"

int main(int, char** arguments) {
    std::ifstream file(arguments[1], std::ios::binary);
    std::vector<char> bytes{std::istreambuf_iterator<char>(file), {}};
    const auto& tables = *reinterpret_cast<const acme::Tables*>(bytes.data());
    static acme::Heap heap;
    auto number = [] {
        int64_t value;
        std::cin >> value;
        return value;
    };
    for (std::string question; std::cin >> question;) {
        const char* fault = nullptr;
        int64_t first = number();
        if (question == "global") {
            int64_t address = first + number();
            fault = acme::check_global(tables, heap, acme::find(tables, heap, first), address, number());
        } else if (question == "shared") {
            int64_t offset = number(), size = number();
            fault = acme::check_shared(tables, tables.site(first), offset, size, number());
        } else if (question == "malloc") {
            acme::note_block(heap, heap.count++, first, number());
        } else if (question == "free") {
            fault = acme::check_free(heap, first, [](uint32_t* flag) { return std::exchange(*flag, 1); });
        } else {
            std::cout << tables.text(tables.site(first).place) << ", kernel ";
            fault = tables.text(tables.site(first).kernels);
        }
        std::cout << (fault ? fault : "fine") << '\n';
    }
}
