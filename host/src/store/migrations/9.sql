-- A message now says whether it is a command that the user ran. It was told by its first character before, which a
-- prompt can begin with too.
UPDATE messages SET body = json_set(body, '$.is_own_command', json('true'))
WHERE CASE WHEN body LIKE '{"role":"user","blocks":[{"text":{"text":"!%' AND json_valid(body)
    THEN body ->> '$.blocks[1].text.text' LIKE '[I ran this command myself. Its output:]%' END;
