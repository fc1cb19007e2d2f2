"""All that knows Numba, numba-cuda and LLVM. Of these modules, a warm start imports only `toolchain`."""
