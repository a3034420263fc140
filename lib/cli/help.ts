// What `batchlin --help` prints.
export const HELP = `Usage:
  batchlin cholesky IN [-o OUT]   the Cholesky factor of each matrix
  batchlin solve A B [-o OUT]     X of A X = B; A is positive definite, unless --general
  batchlin logdet IN [-o OUT]     ln det of each positive definite matrix
  batchlin inv IN [-o OUT]        the inverse of each matrix
  batchlin eigh IN [-o OUT]       the eigenvalues of each symmetric matrix, rising
  batchlin svd IN [-o OUT]        the singular values of each matrix, falling
  batchlin lstsq X Y [-o OUT]     the coefficients that fit X's columns to Y by least squares
  batchlin join SHARD... [-o OUT] one result from the .npy or .npz files of --shard
  batchlin doctor [--json]        what this machine offers, and a self-test

Files are .npy, .npz, Matrix Market or tables of text, gzipped or not.
Without -o, CSV goes to standard output.

Options:
  -o, --output OUT      write to OUT, in the format of its extension; .npz takes every result
  --dtype T             float32 or float64; by default float64, unless the files are float32
  --device D            auto, cpu, cuda or cuda:N
  --by-position         pair rows and columns as they lie, whatever their labels
  --shard I/N           take slice I of N of the batch, counting from 1
  --chunk COUNT         hold this many matrices at a time
  -h, --help
  -v, --version

For cholesky, solve and logdet, and the first two for eigh:
  --upper               read the upper triangle; cholesky gives U with A = U'U
  --no-check-symmetric  do not compare the two triangles
  --precision P         the narrowest arithmetic allowed: full, float32, float16 or float8
  --jitter              add a little to the diagonal of each matrix that has no factor

For single commands:
  --general             solve: A is any square matrix, and is factored by LU
  --min-rcond R         solve --general, inv: refuse a matrix whose 1 / condition is below R
  --vector              solve, lstsq: the second file is a batch of vectors, one to a row
  --result NAME         eigh: values or vectors; svd: u, s or vt; lstsq: solution or rank
  --full                svd: u and vt are square
  --intercept           lstsq: put a column of ones in front of X
  --ridge L             lstsq: also minimise L times the sum of the squared coefficients
  --rcond R             lstsq: singular values up to R times the largest count as zero

How to read the files. For only the first or second, put a- or b- in front: --b-columns gain
  --header, --no-header, --header-line N    whether a table has a row of names, or which
  --labels, --no-labels, --label-column C   whether its first column is labels, or which is
  --columns C,C,...     the columns to read, by name or counting from 1
  --delimiter D         a character, tab or space
  --decimal M           . or ,
  --missing nan         read blank cells and NA as NaN
  --member NAME         which array of an .npz
`;
