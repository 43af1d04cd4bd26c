/* A library that a test puts into one conda environment. */
int answer(void)
{
    return 42;
}
