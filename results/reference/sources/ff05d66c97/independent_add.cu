// The same links; the probe asks for more chains.
#include "dependent_add.cu"
