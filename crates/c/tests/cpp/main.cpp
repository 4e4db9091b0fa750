// Runs each test that is linked in, or those that the arguments name.
#include <cstdio>
#include <set>

#include "check.h"

int main(int count, char **arguments) {
    const std::set<std::string> chosen(arguments + 1, arguments + count);
    int failures = 0;
    for (const auto &[name, test] : tests) {
        if (!chosen.empty() && !chosen.count(name)) continue;
        try {
            test();
            std::printf("ok %s\n", name.c_str());
        } catch (const std::exception &error) {
            std::printf("FAILED %s: %s\n", name.c_str(), error.what());
            failures++;
        }
    }
    return failures > 0 || tests.empty();
}
