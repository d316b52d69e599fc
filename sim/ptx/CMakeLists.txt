add_library(sim_ptx INTERFACE)
