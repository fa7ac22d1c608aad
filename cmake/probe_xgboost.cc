// Run by CMake with the path of a libxgboost. Prints its release, as in 3_4, and then "exported" or
// "hidden" for its C++ symbols.
#include <dlfcn.h>

#include <cstdio>

int main(int /*argc*/, char** argv) {
  void* const library = dlopen(argv[1], RTLD_LAZY);
  void* const version = library != nullptr ? dlsym(library, "XGBoostVersion") : nullptr;
  if (version == nullptr) {
    std::puts(dlerror());
    return 1;
  }
  int major = 0;
  int minor = 0;
  int patch = 0;
  reinterpret_cast<void (*)(int*, int*, int*)>(version)(&major, &minor, &patch);
  // The vtable of xgboost::gbm::GBTree, which every adapter subclasses.
  bool const exported = dlsym(library, "_ZTVN7xgboost3gbm6GBTreeE") != nullptr;
  std::printf("%d_%d %s", major, minor, exported ? "exported" : "hidden");
}
