/* The provider takes a null handle to mean that cuDNN is missing. */
int cudnnCreate(long *handle) { return *handle = 1, 0; }
