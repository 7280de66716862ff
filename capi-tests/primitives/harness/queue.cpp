#include "harness/queue.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <stdexcept>

CaseQueue::CaseQueue(const std::string &path) {
    if (path.empty()) return;
    const int file = open(path.c_str(), O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *taken_))
        throw std::runtime_error("cannot open " + path);
    void *mapped = mmap(nullptr, sizeof *taken_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    taken_ = static_cast<std::atomic<int> *>(mapped);
}

bool CaseQueue::takes_next(bool has_failed) {
    if (!taken_) return true;
    int number = offered_++;
    return !has_failed && taken_->compare_exchange_strong(number, number + 1);
}
