// Makes zip archives in memory.
import { buffer } from 'node:stream/consumers';
import { ZipFile } from 'yazl';

export function zipOf(members: Record<string, string | Buffer>, compress = true): Promise<Buffer> {
  const zip = new ZipFile();
  for (const [name, content] of Object.entries(members)) {
    zip.addBuffer(Buffer.from(content), name, { compress, mtime: new Date(2020, 0) });
  }
  zip.end();
  return buffer(zip.outputStream);
}
